-- The cheap look that an idle group gets. For each group, KEYS has its stream, owner key, delayed set and
-- dead letters, and ARGV, after the owner key's lifetime, its name and owner. It renews ownership, and returns
-- one line a group: empty if there is work, else text that changes whenever anything else has happened.
local lifetime, clock = tonumber(ARGV[1]), redis.call('TIME')
local soon = clock[1] * 1000 + clock[2] / 1000 + 2000

local function poll(group, identity, stream, owner, delayed, dead_letters)
  if redis.call('GET', owner) ~= identity then return '' end
  if redis.call('PTTL', owner) < lifetime * 0.75 then redis.call('PEXPIRE', owner, lifetime) end
  local scheduled = redis.call('ZCARD', delayed)
  if scheduled > 0 and redis.call('ZCOUNT', delayed, '-inf', soon) > 0 then return '' end
  for _, row in ipairs(redis.call('XINFO', 'GROUPS', stream)) do
    if row[2] == group then
      local consumers, pending, cursor = row[4], row[6], row[8]
      if pending > 0 or #redis.call('XRANGE', stream, '(' .. cursor, '+', 'COUNT', 1) > 0 then return '' end
      return table.concat({cursor, consumers, scheduled, redis.call('XLEN', dead_letters)}, ' ')
    end
  end
  return ''
end

local lines = {}
for i = 1, #KEYS / 4 do
  -- One group's error is found, and reported, by that group's own full look.
  local ok, line = pcall(poll, ARGV[2 * i], ARGV[2 * i + 1], unpack(KEYS, 4 * i - 3, 4 * i))
  lines[i] = ok and line or ''
end
return table.concat(lines, '\n')
