-- Why no entry may be added to the stream again, or nil. `copies` is what the user allows: Never, Unshared or Always.
local function copy_refusal(copies, despite_producer_ids, groups, last_id)
  if copies == 'Never' then return 'ClaimOnly' end
  if copies ~= 'Always' and groups > 1 then return 'SharedStream' end
  if not despite_producer_ids and last_id ~= '0-0' and not time_of(last_id) then return 'ProducerIds' end
  return nil
end
