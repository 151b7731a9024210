-- Successes of the workers that report none. Redis counts no acknowledgements, so they are what was delivered and is
-- neither pending nor removed by us. It needs the counting and outcomes libraries.

local function acknowledged_since(last, seen)
  if seen.cursor == last.cursor or precedes(seen.cursor, last.cursor) then return last.kept - seen.kept end
  local delivered = seen.read and last.read and seen.read - last.read
    or count_range('(' .. last.cursor, seen.cursor, 5 * PAGE)
  -- A count misses the entries that workers delete when they are done.
  local at_least = seen.removed == last.removed and not pending_row(seen.cursor) and 1 or 0
  return math.max(delivered + last.kept - seen.kept, at_least)
end

local function record_acknowledged()
  local position, last, removed = group_info(), load('seen'), 0
  for _, total in ipairs(redis.call('HMGET', state, 'requeued', 'dead_lettered', 'destroyed')) do
    removed = removed + (total or 0)
  end
  local seen = {
    at = now, cursor = position['last-delivered-id'], read = position['entries-read'] or nil,
    removed = removed, kept = position.pending + removed, held = {},
  }
  if last and seen.cursor == last.cursor and seen.kept == last.kept then return end

  local active, all_gained = {}, true
  for _, row in ipairs(redis.call('XINFO', 'CONSUMERS', stream, group)) do
    -- Since Redis 7.2 it is `inactive`, and not `idle`, that counts from the last read which gave something.
    local name, pending, since_read = row[2], row[4], row[8] or row[6]
    local before = last and last.held[name] or 0
    local worked = last and (pending < before or since_read >= 0 and since_read <= now - last.at)
    local worker = not HOLDING[name] and (worked or pending > 0) and outcomes_of(worker_field(name))
    if worker and not worker.reports then
      seen.held[name] = pending > 0 and pending or nil
      if worked then
        active[#active + 1] = {name = name, worker = worker, gained = pending - before}
        all_gained = all_gained and pending > before
      end
    end
  end
  store('seen', seen)
  local acknowledged = #active > 0 and acknowledged_since(last, seen) or 0
  if acknowledged <= 0 then return end
  add_outcomes(WHOLE_GROUP, outcomes_of(WHOLE_GROUP), {succeeded = acknowledged})

  -- Redis does not say whose they were. A worker whose pending list grew may have finished nothing.
  local credited = {}
  for _, each in ipairs(active) do
    local plausible = all_gained and (#active == 1 or each.gained < acknowledged / #active)
    if each.gained <= 0 or plausible then credited[#credited + 1] = each end
  end
  for i, each in ipairs(credited) do
    local share = math.floor((acknowledged + i - 1) / #credited)
    if share > 0 then record_for_worker(each.name, each.worker, {succeeded = share}) end
  end
end
