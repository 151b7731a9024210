-- What becomes of an entry that its consumer will not finish.

local function backoff(id, step)
  local wait = math.min(rules.initial * rules.factor ^ (step - 1), rules.longest)
  -- Before Redis 7 math.random repeats itself in every script.
  local chance = tonumber(redis.sha1hex(id .. now):sub(1, 4), 16) / 65535
  return rules.initial > 0 and math.floor(wait * (0.8 + 0.4 * chance)) or 0
end

-- A suspect that crashes in company may be the victim of a second poison entry, though hardly this often.
local CRASHES_IN_COMPANY = 3

-- A crash blames everything that the process held, so only the suspect that was out can be condemned by one.
local function after_crash(id, note, attempts, was_out, alone)
  note.crashes = (note.crashes or 0) + 1
  -- A worker that claims with JUSTID never raises the delivery count.
  attempts = math.max(attempts, note.crashes)
  if was_out then
    note.trials = (note.trials or 0) + 1
    local proven = alone or note.trials >= CRASHES_IN_COMPANY
    if proven and attempts >= rules.max_attempts then return CONDEMNED, attempts end
  end
  attempts = math.min(attempts, rules.max_attempts - 1)
  if note.crashes == 1 and attempts < rules.max_attempts - 1 then return RELEASED, attempts end
  note.suspect = true
  return SUSPECTS, attempts, note.crashes > 1 and backoff(id, note.crashes - 1) or 0
end

-- Returns the holding consumer, the attempts used, and the wait. It may change the note.
local function fate(id, note, attempts, failure, was_out)
  if failure.blame == 'none' then
    local holder = note.suspect and SUSPECTS or failure.wait and WAITING or RELEASED
    return holder, math.max(attempts - 1, 0), failure.wait or 0
  elseif failure.blame == 'permanent' then
    return CONDEMNED, attempts
  elseif failure.blame == 'crash' then
    if not rules.max_attempts then return RELEASED, attempts end
    return after_crash(id, note, attempts, was_out, failure.alone)
  end
  -- The process outlived this entry, which clears it of suspicion.
  note.suspect, note.crashes, note.trials = nil, nil, nil
  if rules.max_attempts and attempts >= rules.max_attempts then return CONDEMNED, attempts end
  local wait = failure.wait or backoff(id, attempts)
  return wait > 0 and WAITING or RELEASED, attempts, wait
end

-- Settles XPENDING rows, each by failures[i] = {blame, reason, error, wait, alone}. Returns how many will be
-- tried again and how many were condemned.
local function settle(rows, failures)
  local out = redis.call('HGET', state, 'suspect')
  local batches, written, cleared, schedule = {}, {}, {}, {[WAITING] = {}, [SUSPECTS] = {}}
  local function append(list, first, second) list[#list + 1], list[#list + 2] = first, second end

  for i, note in ipairs(notes_of(rows)) do
    local row, failure, had_note = rows[i], failures[i], next(note)
    local id = row[1]
    local holder, attempts, wait = fate(id, note, attempts_of(row, note), failure, id == out)
    if id == out then redis.call('HDEL', state, 'suspect') end
    if holder == CONDEMNED then
      note.reason, note.error, note.consumer = failure.reason, failure.error, row[2]
    elseif too_old(id, note) then
      holder, note.reason, note.error, note.consumer = CONDEMNED, 'TooOld', failure.error, row[2]
    end
    note.carried = nil
    if next(note) then append(written, id, cjson.encode(note)) elseif had_note then append(cleared, id) end
    if schedule[holder] then append(schedule[holder], now + wait, id) end
    batches[holder] = batches[holder] or {}
    batches[holder][attempts] = batches[holder][attempts] or {}
    append(batches[holder][attempts], id)
  end

  local again, condemned = 0, 0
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
  return again, condemned
end
