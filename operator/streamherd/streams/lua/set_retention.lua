-- Records one resource's retention rule for a stream. The last two KEYS are that stream and its rules.
-- ARGV[3] is whose rule it is, ARGV[4] the rule as JSON ('' withdraws it).
-- Returns {milliseconds for which this rule has stood, {who, rule} for each rule}.
--#include prelude
local target, all_rules = KEYS[#KEYS - 1], KEYS[#KEYS]
local who, rule = ARGV[3], ARGV[4]
if rule == '' then
  redis.call('HDEL', all_rules, who)
  return {0, {}}
end
even_when_memory_is_full()

local stored = redis.call('HGET', all_rules, who)
local own = stored and cjson.decode(stored)
if not own or own.wish ~= rule then
  own = {wish = rule, since = own and own.since or now}
  redis.call('HSET', all_rules, who, cjson.encode(own))
end

-- A rule never expires, or an operator's outage would let the shorter one win. It ends with its group.
local groups = {}
if target == stream and redis.call('EXISTS', stream) == 1 then
  for _, row in ipairs(redis.call('XINFO', 'GROUPS', stream)) do groups[row[2]] = true end
end
local standing = {}
for name, record in pairs(fields_of(redis.call('HGETALL', all_rules))) do
  if target == stream and name ~= who and groups[who] and not groups[name] then
    redis.call('HDEL', all_rules, name)
  else
    standing[#standing + 1] = {name, cjson.decode(record).wish}
  end
end
return {now - own.since, standing}
