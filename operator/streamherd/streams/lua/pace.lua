-- Lets calls start at the rate that a throttling dependency accepts, for all of a resource's workers together.
-- ARGV[3] is how many a worker wants. If one of its calls was throttled, ARGV[4] is the wait that it asked for and
-- ARGV[5] how long ago it started, in milliseconds. Returns {granted, milliseconds until the next}, or nil if no limit is left.
--#include prelude
local wanted, wait, started_ago = tonumber(ARGV[3]), tonumber(ARGV[4]), tonumber(ARGV[5])
even_when_memory_is_full()

-- While nothing is known, the rate starts low and doubles twice a second. Each throttling costs its wait, so once a rate
-- has been found it is kept for many times as long, and only then rises steeply, until no limit is left.
local FIRST_RATE, DOUBLES_EVERY, KEPT_FOR_WAITS, KEPT_AT_MOST, MOST_DOUBLINGS = 25, 500, 60, 300000, 12
local throttle = load('throttle')

local function doublings()
  local elapsed = math.max(now - throttle.resumes, 0)
  return throttle.kept_for and (elapsed / throttle.kept_for) ^ 3 or elapsed / DOUBLES_EVERY
end

if throttle and doublings() > MOST_DOUBLINGS then throttle = nil end
if wait and throttle and now - started_ago <= throttle.resumes then
  -- It was under way when the last one was throttled, and says nothing of the new rate.
  throttle.resumes = throttle.resumes > now and math.max(throttle.resumes, now + wait) or throttle.resumes
elseif wait then
  local rate, kept_for = FIRST_RATE, nil
  if throttle and throttle.granted > 2 then
    local reached = throttle.rate * 2 ^ doublings()
    local accepted = math.min(1000 * throttle.granted / (now - throttle.at), reached)
    rate = math.max(accepted, reached * (throttle.kept_for and 0.9 or 0.5))
    kept_for = math.min(KEPT_FOR_WAITS * math.max(wait, 100), KEPT_AT_MOST)
  end
  throttle = {at = now, resumes = now + wait, rate = rate, kept_for = kept_for, granted = 0, next = 0}
end
if not throttle then
  redis.call('HDEL', state, 'throttle')
  return nil
end

-- Turns that nobody took are kept for 20 ms, which covers a round trip.
local gap = 1000 / (throttle.rate * 2 ^ doublings())
local next_turn = math.max(throttle.next, throttle.resumes, now - 20)
local granted = math.max(math.min(wanted, math.floor((now - next_turn) / gap) + 1), 0)
throttle.granted, throttle.next = throttle.granted + granted, next_turn + granted * gap
store('throttle', throttle)
return {granted, math.max(math.ceil(throttle.next - now), 0)}
