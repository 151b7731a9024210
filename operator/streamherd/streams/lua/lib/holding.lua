-- Moving entries between the holding consumers, and what we note about each.

-- One note for each XPENDING row, empty where none is stored. `attempts` is not stored: it is the delivery
-- count plus what a requeued entry's earlier copies used.
local function notes_of(rows)
  if #rows == 0 then return {} end
  local ids, found = {}, {}
  for i, row in ipairs(rows) do ids[i] = row[1] end
  for i, note in ipairs(redis.call('HMGET', notes, unpack(ids))) do
    found[i] = note and cjson.decode(note) or {}
  end
  return found
end

local function attempts_of(row, note)
  -- XNACK FATAL sets a count that no Lua number prints back.
  return math.min(row[4] + (note.carried or 0), 2147483647)
end

local function too_old(id, note)
  return rules.max_age and now - (time_of(note.first or id) or now) > rules.max_age
end

-- Redis 8.6 and later keep pending entries in a list by delivery time, and age one by walking that list from
-- its end: with a million pending, a page would block the server for seconds. Past these limits entries are
-- released unaged. The library and Requeue do not notice; other claiming workers wait out their own idle time.
local LONGEST_WALK, STEPS_PER_CALL = 100000, 2500000
local steps, walks, server_walks = 0, {}, nil

local function can_afford_to_age(count)
  local walk = walks[stream] or group_info().pending
  walks[stream] = walk
  steps = steps + count * walk
  if walk <= LONGEST_WALK and steps <= STEPS_PER_CALL then return true end
  if server_walks == nil then
    -- This field came in the same release as that list.
    server_walks = fields_of(redis.call('XINFO', 'STREAM', stream))['idmp-duration'] ~= nil
  end
  return not server_walks
end

-- Returns the ids that moved. Redis 7 and later drop an entry whose payload was trimmed.
local function move(ids, holder, attempts)
  if #ids == 0 then return ids end
  local command = {'XCLAIM', stream, group, holder, 0, unpack(ids)}
  local function add(...) for _, word in ipairs({...}) do command[#command + 1] = word end end
  if attempts then add('RETRYCOUNT', attempts) end
  -- Delivered in 1970, so that a claim takes it whatever idle time it asks for.
  if holder == RELEASED and can_afford_to_age(#ids) then add('TIME', 1) end
  add('JUSTID')
  local moved = redis.call(unpack(command))
  add_to_total('destroyed', #ids - #moved)
  if holder == RELEASED and #moved > 0 then
    add_to_total('offered', #moved)
    wake_workers()
  end
  return moved
end

-- Makes the next new entries pending, and returns their ids. The caller moves them on.
local function hold_undelivered(count)
  local ids = {}
  if count <= 0 then return ids end
  local reply = redis.call('XREADGROUP', 'GROUP', group, WAITING, 'COUNT', count, 'STREAMS', stream, '>')
  for i, entry in ipairs(reply[1][2]) do ids[i] = entry[1] end
  return ids
end

-- `offered` less the released consumer's count is what workers have claimed, so our own removals come off it.
local function withdraw(row)
  if row[2] == RELEASED then add_to_total('offered', -1) end
end

-- An entry that leaves its crash without being done may have caused it, so no other is charged for that one.
local function leave_undecided(note)
  if note.crash and redis.call('HEXISTS', state, 'crash:' .. note.crash) == 1 then
    store('crash:' .. note.crash, {undecided = true})
  end
  note.crash = nil
end

local function condemn(row, note, reason)
  withdraw(row)
  leave_undecided(note)
  local attempts = attempts_of(row, note)
  if #move({row[1]}, CONDEMNED, attempts) == 0 then return end
  note.carried, note.reason = nil, reason
  if not HOLDING[row[2]] then note.consumer = row[2] end
  redis.call('HSET', notes, row[1], cjson.encode(note))
end

local function forget_destroyed(row)
  withdraw(row)
  leave_undecided(notes_of({row})[1])
  redis.call('XACK', stream, group, row[1])
  redis.call('HDEL', notes, row[1])
  add_to_total('destroyed', 1)
end
