-- A crash is charged to the one entry that is left when all the others that the process held have been done.
-- It needs the settle library, and the keys of all the resource's streams.

-- In `crashes`, an entry's score is its crash's number, then how often it has been in one, then its age.
local PER_CRASH, PER_TIME, MOST_TIMES = 2 ^ 24, 2 ^ 20, 15
-- While other entries wait, a retry that crashed its worker again is not followed by another for this long.
local REST = 10000

-- Leaves out a stream whose group is missing, or is another resource's.
local usable = {1}
do
  local own_owner = redis.call('GET', owner)
  for number = 2, #KEYS / KEYS_PER_STREAM do
    use_stream(number)
    local ok, position = pcall(group_info)
    if ok and position and redis.call('GET', owner) == own_owner then usable[#usable + 1] = number end
  end
  use_stream(1)
end

-- Stops at the first stream for which `action` returns something, and returns that.
local function on_each_stream(action)
  local before, result = stream_in_use, nil
  for _, number in ipairs(usable) do
    use_stream(number)
    result = action(number)
    if result then break end
  end
  use_stream(before)
  return result
end

local function scores_of(number)
  return number * PER_CRASH, (number + 1) * PER_CRASH - 1
end

local function new_crash()
  local last = 0
  on_each_stream(function() last = math.max(last, redis.call('HGET', state, 'last_crash') or 0) end)
  on_each_stream(function() redis.call('HSET', state, 'last_crash', last + 1) end)
  return {number = last + 1, entries = 0}
end

-- Makes suspects of XPENDING rows. Those in their first crash are released at once, but for the oldest; unless there is
-- poison about, and no entry among them that was charged before and would explain this crash.
local function suspect(crash, rows, reclaimed)
  local scores, succeeded_at = {}, outcomes_of(WHOLE_GROUP).succeeded_at
  local poison_about = now - (redis.call('HGET', state, 'repeated_at') or 0) < 60000
  dispose(rows, function(row, note)
    leave_undecided(note)
    if note.charged then redis.call('HSET', state, 'rest_until', now + REST) end
    -- A crash with an entry that was in one before others succeeded says nothing of an outage.
    note.suspected_at = note.suspected_at or now
    crash.explained = crash.explained or note.charged or note.suspected_at < succeeded_at
    crash.repeated, crash.charged = crash.repeated or note.crashes, crash.charged or note.charged
    crash.entries = crash.entries + 1
    note.crash, note.crashes, note.reclaimed = crash.number, (note.crashes or 0) + 1, reclaimed
    note.reason, note.consumer, note.failed_at = nil, nil, nil
    scores[#scores + 1] = crash.number * PER_CRASH + math.min(note.crashes, MOST_TIMES) * PER_TIME
      + math.max(PER_TIME - crash.entries, 0)
    scores[#scores + 1] = row[1]
    local at_once = note.crashes == 1 and crash.entries > 1 and not reclaimed and (crash.charged or not poison_about)
    return at_once and RELEASED or SUSPECTS, math.min(refunded(row, note), rules.max_attempts - 1)
  end)
  if #rows > 0 then
    redis.call('ZADD', crashes, unpack(scores))
    redis.call('HSETNX', state, 'crash:' .. crash.number, '{}')
    redis.call('HSET', state, 'suspected_at', now)
    if crash.repeated then redis.call('HSET', state, 'repeated_at', now) end
  end
end

local function is_resting()
  local rest_until = tonumber(redis.call('HGET', state, 'rest_until')) or 0
  return rest_until > now and (has_undelivered() or redis.call('EXISTS', crashes) == 1)
end

-- The last entry of a crash leaves it: charged if the crash is known to be its doing, and else to be tried again.
local function judge_last(number, row, guilty)
  redis.call('ZREM', crashes, row[1])
  local facts = load('crash:' .. number) or {}
  local excused = is_excused(facts.consumer or '')
  dispose({row}, function(_, note)
    local attempts = attempts_of(row, note)
    note.crash, note.crashes = nil, note.crashes or 1
    if guilty and facts.reason and not excused then
      note.charged = (note.charged or 0) + 1
      -- A worker that claims with JUSTID never raises the delivery count.
      attempts = math.max(attempts + 1, note.charged)
      -- One crash may be a kill from outside, however few attempts there are.
      if attempts >= rules.max_attempts and note.charged > 1 then
        return after_last_attempt(note, attempts, facts.consumer, facts.reason, facts.at)
      end
      attempts = math.min(attempts, rules.max_attempts - 1)
    end
    if note.crashes == 1 and not (excused or note.reclaimed or is_resting()) then return RELEASED, attempts end
    -- An entry that has never been charged is probably good, and goes ahead of those that have.
    local step = excused and note.crashes or note.charged and note.charged - 1
    return SUSPECTS, attempts, not step and -now or step > 0 and backoff(row[1], step) or 0
  end)
end

-- Once all that the process held has been made suspect. Without a reason, no entry is charged for this crash.
local function close_crash(crash, consumer, reason)
  local field = 'crash:' .. crash.number
  on_each_stream(function()
    local facts = load(field)
    if facts and not facts.undecided then store(field, {consumer = consumer, reason = reason, at = now}) end
    local only = crash.entries == 1 and redis.call('ZRANGEBYSCORE', crashes, scores_of(crash.number))[1]
    local row = only and pending_row(only)
    if row and row[2] == SUSPECTS then judge_last(crash.number, row, true) end
  end)
end
