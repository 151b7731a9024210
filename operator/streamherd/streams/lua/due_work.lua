-- The cheap look by which a worker learns what needs doing. It writes nothing. ARGV[3] is a cursor over the leases.
-- Returns {the time, the two results of due_moves, 1 if an operator owns the group, the next cursor, and
-- {consumer, lease} for each expired lease on this page}.
--#include prelude
--#include due
local page, expired = redis.call('HSCAN', leases, ARGV[3], 'COUNT', 20), {}
for consumer, stored in pairs(fields_of(page[2])) do
  if cjson.decode(stored).expires <= now then expired[#expired + 1] = {consumer, stored} end
end
local moves, next_in = due_moves()
return {now, moves, next_in or 60000, redis.call('EXISTS', owner), page[1], expired}
