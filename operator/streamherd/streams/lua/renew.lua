-- Extends a lease. Returns {the time, 1 if the pod ARGV[6] must stop fetching}, or nil if the lease is lost.
-- ARGV[7] reports the worker's successes since it last did. The reply then goes on with 1 if an operator owns the
-- group, and the worker's health.
--#include prelude
--#include leasing
--#include outcomes
local succeeded = tonumber(ARGV[7])
-- This comes first, so that a missing group is an error and not a lost lease.
local released = #held_by(RELEASED, 1) > 0
if not lease or lease.token ~= token then return nil end
extend()
-- The worker that heard the last wake-up may have died, or had no room.
if released then wake_workers() end
local must_stop = redis.call('SISMEMBER', draining, ARGV[6])
if not succeeded then return {now, must_stop} end
if succeeded > 0 or not outcomes_of(worker_field(consumer)).reports then
  record(consumer, {succeeded = succeeded, reported = true})
end
return {now, must_stop, redis.call('EXISTS', owner), health_of(consumer)}
