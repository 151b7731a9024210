-- Extends a lease. Returns {the time, 1 if the pod ARGV[6] must stop fetching}, or nil if the lease is lost.
--#include prelude
--#include leasing
-- This comes first, so that a missing group is an error and not a lost lease.
local released = #held_by(RELEASED, 1) > 0
if not lease or lease.token ~= token then return nil end
extend()
-- The worker that heard the last wake-up may have died, or had no room.
if released then wake_workers() end
return {now, redis.call('SISMEMBER', draining, ARGV[6])}
