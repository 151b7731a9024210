-- The cheap look by which a worker learns what needs doing. It writes nothing. ARGV[3] is a cursor over the leases.
-- Returns {the time, milliseconds until something falls due, then 1 or 0 for: retries are due, a suspect is due
-- or out, delayed entries are due, entries are condemned, an operator owns the group; the next cursor, and
-- {consumer, last renewal} for each expired lease on this page}.
--#include prelude
local next_in = 60000

local function has_due(schedule)
  local upcoming = redis.call('ZRANGEBYSCORE', schedule, now + 1, '+inf', 'WITHSCORES', 'LIMIT', 0, 1)[2]
  if upcoming then next_in = math.min(next_in, upcoming - now) end
  return math.min(redis.call('ZCOUNT', schedule, '-inf', now), 1)
end

local page, expired = redis.call('HSCAN', leases, ARGV[3], 'COUNT', 20), {}
for consumer, stored in pairs(fields_of(page[2])) do
  local lease = cjson.decode(stored)
  if lease.expires <= now then expired[#expired + 1] = {consumer, lease.renewed} end
end

local retries, delays = has_due(due), has_due(delayed)
local suspected = math.max(has_due(suspects), redis.call('HEXISTS', state, 'suspect'))
return {now, next_in, retries, suspected, delays, #held_by(CONDEMNED, 1), redis.call('EXISTS', owner), page[1], expired}
