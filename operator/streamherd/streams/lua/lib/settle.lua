-- What becomes of an entry that its consumer will not finish. It needs the holding and outcomes libraries.

local function backoff(id, step)
  local wait = math.min(rules.initial * rules.factor ^ (step - 1), rules.longest)
  -- Before Redis 7 math.random repeats itself in every script.
  local chance = tonumber(redis.sha1hex(id .. now):sub(1, 4), 16) / 65535
  return rules.initial > 0 and math.floor(wait * (0.8 + 0.4 * chance)) or 0
end

-- Moves XPENDING rows. For each, `fate(row, note, i)` may change the note, and gives the holding consumer, the attempts
-- used and the milliseconds until it is due, if it has a time. Returns how many will be tried again, and how many not.
local function dispose(rows, fate)
  local batches, written, cleared, schedule = {}, {}, {}, {[WAITING] = {}, [SUSPECTS] = {}}
  local function append(list, first, second) list[#list + 1], list[#list + 2] = first, second end

  local last_attempts = 0
  for i, note in ipairs(notes_of(rows)) do
    local row, had_note = rows[i], next(note)
    local id = row[1]
    local holder, attempts, wait = fate(row, note, i)
    if holder == WAITING and wait == 0 and not note.reason then holder = RELEASED end
    if not note.reason and too_old(id, note) then
      leave_undecided(note)
      holder, note.reason, note.consumer = CONDEMNED, 'TooOld', note.consumer or row[2]
    end
    if not note.reason then note.error = nil elseif holder == WAITING then last_attempts = last_attempts + 1 end
    note.carried = nil
    if next(note) then append(written, id, cjson.encode(note)) elseif had_note then append(cleared, id) end
    if schedule[holder] and wait then append(schedule[holder], now + wait, id) end
    batches[holder] = batches[holder] or {}
    batches[holder][attempts] = batches[holder][attempts] or {}
    append(batches[holder][attempts], id)
  end

  local again, condemned = -last_attempts, last_attempts
  for holder, by_attempts in pairs(batches) do
    for attempts, ids in pairs(by_attempts) do
      local moved = #move(ids, holder, attempts)
      if holder == CONDEMNED then condemned = condemned + moved else again = again + moved end
    end
  end
  if #written > 0 then redis.call('HSET', notes, unpack(written)) end
  if #cleared > 0 then redis.call('HDEL', notes, unpack(cleared)) end
  if #schedule[WAITING] > 0 then redis.call('ZADD', due, unpack(schedule[WAITING])) end
  if #schedule[SUSPECTS] > 0 then redis.call('ZADD', suspects, unpack(schedule[SUSPECTS])) end
  return math.max(again, 0), condemned
end

local function refunded(row, note)
  return math.max(attempts_of(row, note) - 1, 0)
end

-- The first failures of an outage look like any others, so advance.lua confirms a last attempt before it counts.
local function after_last_attempt(note, attempts, consumer, reason, failed_at)
  note.reason, note.consumer = reason, consumer
  if max_outage == 0 then return CONDEMNED, attempts end
  note.failed_at = failed_at
  return WAITING, attempts, 0
end

local function fate_of_failure(row, note, failure, excused)
  local id, attempts, blame = row[1], attempts_of(row, note), failure.blame
  -- A worker's own sweep may have claimed it while its last attempt awaited confirmation.
  note.reason, note.consumer, note.failed_at, note.error = nil, nil, nil, failure.error
  if blame == 'none' then return WAITING, refunded(row, note), failure.wait or 0 end
  if blame == 'later' then
    note.postponed_at = note.postponed_at or now
    if now - note.postponed_at < max_outage then return WAITING, refunded(row, note), failure.wait or 0 end
  end
  -- The process outlived this entry, which clears it of suspicion.
  note.crash, note.crashes, note.charged, note.suspected_at, note.reclaimed = nil, nil, nil, nil, nil
  if blame == 'permanent' then
    note.reason, note.consumer = failure.reason, row[2]
    return CONDEMNED, attempts
  elseif blame == 'error' and excused then
    return WAITING, refunded(row, note), failure.wait or backoff(id, 1)
  elseif rules.max_attempts and attempts >= rules.max_attempts then
    return after_last_attempt(note, attempts, row[2], failure.reason, failure.at or now)
  end
  return WAITING, attempts, failure.wait or backoff(id, attempts)
end

-- Records and settles one consumer's XPENDING rows, each by failures[i] = {blame, reason, error, wait, at}. `at` is
-- when it failed, if that was long ago. `news` has what else there is to record.
local function settle(consumer, rows, failures, news)
  local errors, succeeded_at = {}, outcomes_of(worker_field(consumer)).succeeded_at
  news.first = news.first or 0
  local found
  for i, failure in ipairs(failures) do
    if failure.blame == 'error' or failure.blame == 'permanent' then
      errors[#errors + 1] = (failure.error or '') ~= '' and failure.error or failure.reason
    end
    if failure.blame == 'error' then
      found = found or notes_of(rows)
      local others_succeeded = failure.at and succeeded_at > failure.at
      if attempts_of(rows[i], found[i]) <= 1 and not others_succeeded then news.first = news.first + 1 end
    end
  end
  news.failed = #errors
  if #errors + (news.succeeded or 0) > 0 then record(consumer, news) end
  if #errors > 0 then record_errors(errors) end
  local excused = #errors > 0 and is_excused(consumer)
  return dispose(rows, function(row, note, i) return fate_of_failure(row, note, failures[i], excused) end)
end
