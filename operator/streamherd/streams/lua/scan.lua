-- One step of the endless round over the pending entries and our notes. It settles what has had too many
-- deliveries or is too old, counts what workers acknowledged and what others destroyed, and tidies up.
-- The last of KEYS says where our own retention last trimmed.
-- Returns {1 if the round goes on, consumers that hold an entry beyond the time in ARGV[3]}.
--#include prelude
--#include counting
--#include holding
--#include outcomes
--#include acknowledged
--#include settle
--#include crash
--#include reclaiming
--#include trimming
local ack_timeout = tonumber(ARGV[3]) or math.huge
even_when_memory_is_full()

local info, position = fields_of(redis.call('XINFO', 'STREAM', stream)), group_info()
local cursor, first = position['last-delivered-id'], info['first-entry'] and info['first-entry'][1]
local saved = fields_of(redis.call('HGETALL', state))

local function save(name, value)
  if tostring(value) ~= saved[name] then redis.call('HSET', state, name, value) end
end

local function check_pending()
  local rows, overdue = redis.call('XPENDING', stream, group, saved.scan_from or '-', '+', PAGE), {}
  local reclaimed, excused = {}, {}
  for i, note in ipairs(notes_of(rows)) do
    local row = rows[i]
    local id, consumer = row[1], row[2]
    if not HOLDING[consumer] then
      local limited = rules.max_attempts and attempts_of(row, note) > 1 and not lease_of(consumer)
      if limited and excused[consumer] == nil then excused[consumer] = is_excused(consumer) end
      if limited and excused[consumer] and row[4] > 1 then
        move({id}, consumer, 1)
      elseif limited and attempts_of(row, note) > rules.max_attempts then
        reclaimed[consumer] = reclaimed[consumer] or id
      elseif consumer == '' then
        -- XNACK leaves an entry with no consumer, where a worker that reads only new entries never finds it.
        move({id}, RELEASED)
      elseif row[3] > ack_timeout then
        overdue[consumer] = true
      end
    elseif not first or precedes(id, first) then
      forget_destroyed(row)
    elseif consumer ~= CONDEMNED and too_old(id, note) then
      condemn(row, note, 'TooOld')
    elseif consumer == WAITING or consumer == SUSPECTS and not redis.call('ZSCORE', crashes, id) then
      -- Had the schedule been evicted, the entry would wait for ever.
      redis.call('ZADD', consumer == WAITING and due or suspects, 'NX', now, id)
    end
  end
  for consumer, from in pairs(reclaimed) do settle_reclaimed(consumer, from) end
  save('scan_from', #rows == PAGE and '(' .. rows[PAGE][1] or '-')
  local names = {}
  for name in pairs(overdue) do names[#names + 1] = name end
  return #rows == PAGE, names
end

-- Workers acknowledge without telling us, so their entries' notes are left over.
local function drop_stale_notes()
  local page = redis.call('HSCAN', notes, saved.notes_from or 0, 'COUNT', PAGE)
  for i = 1, #page[2], 2 do
    local id = page[2][i]
    if not precedes(cursor, id) and not pending_row(id) then redis.call('HDEL', notes, id) end
  end
  save('notes_from', page[1])
  return page[1] ~= '0'
end

local function is_outdated(field, stored)
  local crash = field:match('^crash:(%d+)')
  if crash then return not on_each_stream(function() return redis.call('ZCOUNT', crashes, scores_of(crash)) > 0 end) end
  local kind, name = field:match('^outcomes:(%a+):(.*)')
  if not kind or now - cjson.decode(stored).at < (kind == 'worker' and 600000 or 86400000) then return false end
  -- A pod's record stays for as long as its process is on record, because it names the pod's revision.
  return kind ~= 'worker' or not lease_of(name) and redis.call('HEXISTS', processes, name) == 0
end

-- Where the group would start again if someone destroyed it: before its oldest unfinished entry.
local function save_floor()
  local oldest = redis.call('XPENDING', stream, group, '-', '+', 1)[1]
  -- Asked for what precedes the first entry, XREVRANGE reads the whole stream.
  local has_before = oldest and first and precedes(first, oldest[1])
  local before = has_before and redis.call('XREVRANGE', stream, '(' .. oldest[1], '-', 'COUNT', 1)[1]
  save('floor', not oldest and cursor or before and before[1] or '0-0')
end

record_acknowledged()
local more_pending, overdue = check_pending()
local more_notes = drop_stale_notes()
for field, stored in pairs(saved) do
  if is_outdated(field, stored) then redis.call('HDEL', state, field) end
end
count_trimmed_unread(info, position, saved, save)
watch_the_start(info, position, redis.call('GET', KEYS[#KEYS]))
save('cursor', cursor)
save_floor()
for holder in pairs(HOLDING) do delete_if_empty(holder) end
return {(more_pending or more_notes) and 1 or 0, overdue}
