-- The fields that a dead letter carries, and a copy where they are asked for.

-- Redis 6.2 crashes when a command from Lua nears 8,000 arguments.
local MAX_FIELDS = 1000
local STAMPS = {['streamherd-id'] = 1, ['streamherd-stream'] = 1, ['streamherd-group'] = 1, ['streamherd-attempts'] = 1}

-- The entry's own fields, followed by its first id, the stream, the group and the attempts used.
local function stamped(original, id, attempts)
  local fields, earlier = {}, {}
  local function add(name, value) fields[#fields + 1], fields[#fields + 2] = name, value end
  for i = 1, #original, 2 do
    if STAMPS[original[i]] then earlier[original[i]] = original[i + 1] else add(original[i], original[i + 1]) end
  end
  -- Stamps that a worker forwarded from another stream say nothing about this entry.
  add('streamherd-id', earlier['streamherd-stream'] == stream and earlier['streamherd-id'] or id)
  add('streamherd-stream', stream)
  add('streamherd-group', group)
  add('streamherd-attempts', tostring(attempts))
  return fields
end

-- Other groups need the stamps to know a copy for ours. Elsewhere they would only trip workers that expect the entry.
local function stamps_copies(groups)
  return rules.stamp_copies or groups > 1
end
