-- The fields that every copy of an entry carries.

-- Redis 6.2 crashes when a command from Lua nears 8,000 arguments.
local MAX_FIELDS = 1000
local STAMPS = {['streamherd-id'] = true, ['streamherd-group'] = true, ['streamherd-attempts'] = true}

-- The entry's own fields, followed by its first id, the group and the attempts used.
local function stamped(original, id, attempts)
  local fields = {}
  local function add(name, value) fields[#fields + 1], fields[#fields + 2] = name, value end
  for i = 1, #original, 2 do
    if original[i] == 'streamherd-id' then id = original[i + 1] end
    if not STAMPS[original[i]] then add(original[i], original[i + 1]) end
  end
  add('streamherd-id', id)
  add('streamherd-group', group)
  add('streamherd-attempts', tostring(attempts))
  return fields
end
