-- One step of the endless round over the pending entries and our notes. It condemns what has had too many
-- deliveries or is too old, counts what others destroyed, and tidies up.
-- Returns {1 if the round goes on, consumers that hold an entry beyond the given time}.
--#include prelude
--#include holding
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
  for i, note in ipairs(notes_of(rows)) do
    local row = rows[i]
    local id, consumer = row[1], row[2]
    if not HOLDING[consumer] then
      if rules.max_attempts and attempts_of(row, note) > rules.max_attempts and not lease_of(consumer) then
        condemn(row, note, 'MaxAttempts')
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
    elseif consumer == WAITING or consumer == SUSPECTS then
      -- Had the schedule been evicted, the entry would wait for ever.
      redis.call('ZADD', consumer == WAITING and due or suspects, 'NX', now, id)
    end
  end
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

-- Counts entries that were trimmed before the group read them. Redis 6.2 lacks the counters.
local function count_trimmed_unread()
  local added = info['entries-added']
  local read = position['entries-read'] or (cursor == saved.start and tonumber(saved.start_count))
  if not added or not read then return end
  if cursor == info['last-generated-id'] then
    -- Some servers leave entries-read short for good after reading across a gap.
    return save('read_short_by', added - read)
  end
  if first and not precedes(cursor, first) then return end
  local removed = added - info.length
  local accounted = math.max(read + (saved.read_short_by or 0), tonumber(saved.removed) or 0)
  if removed > accounted then
    add_to_total('destroyed', removed - accounted)
    save('removed', removed)
  end
end

-- Where the group would start again if someone destroyed it: before its oldest unfinished entry.
local function save_floor()
  local oldest = redis.call('XPENDING', stream, group, '-', '+', 1)[1]
  -- Asked for what precedes the first entry, XREVRANGE reads the whole stream.
  local has_before = oldest and first and precedes(first, oldest[1])
  local before = has_before and redis.call('XREVRANGE', stream, '(' .. oldest[1], '-', 'COUNT', 1)[1]
  save('floor', not oldest and cursor or before and before[1] or '0-0')
end

local more_pending, overdue = check_pending()
local more_notes = drop_stale_notes()
count_trimmed_unread()
save_floor()
for holder in pairs(HOLDING) do delete_if_empty(holder) end
return {(more_pending or more_notes) and 1 or 0, overdue}
