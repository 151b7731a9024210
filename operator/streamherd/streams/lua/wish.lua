-- Records one resource's wish for a stream's retention. The last two KEYS are that stream and its wishes.
-- ARGV[3] is who wishes, ARGV[4] the wish as JSON ('' withdraws it).
-- Returns {milliseconds for which this wish has stood, {who, wish, ...}}.
--#include prelude
local target, wishes = KEYS[#KEYS - 1], KEYS[#KEYS]
local who, wish = ARGV[3], ARGV[4]
if wish == '' then
  redis.call('HDEL', wishes, who)
  return {0, {}}
end
even_when_memory_is_full()

local stored = redis.call('HGET', wishes, who)
local own = stored and cjson.decode(stored)
if not own or own.wish ~= wish then
  own = {wish = wish, since = own and own.since or now}
  redis.call('HSET', wishes, who, cjson.encode(own))
end

-- A wish never expires, or an operator's outage would let the shorter one win. It ends with its group.
local groups = {}
if target == stream and redis.call('EXISTS', stream) == 1 then
  for _, row in ipairs(redis.call('XINFO', 'GROUPS', stream)) do groups[row[2]] = true end
end
local standing = {}
for name, record in pairs(fields_of(redis.call('HGETALL', wishes))) do
  if target == stream and name ~= who and groups[who] and not groups[name] then
    redis.call('HDEL', wishes, name)
  else
    standing[#standing + 1], standing[#standing + 2] = name, cjson.decode(record).wish
  end
end
return {now - own.since, standing}
