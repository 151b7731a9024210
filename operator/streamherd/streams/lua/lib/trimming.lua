-- Watching what others trim. `info` is XINFO STREAM and `position` the group's row. It needs the outcomes library.

-- Counts entries that were trimmed before the group read them. Redis 6.2 lacks the counters.
local function count_trimmed_unread(info, position, saved, save)
  local cursor, first = position['last-delivered-id'], info['first-entry'] and info['first-entry'][1]
  local added = info['entries-added']
  local read = position['entries-read'] or (cursor == saved.start and tonumber(saved.start_count))
  if not added then return end
  local removed = added - info.length
  if saved.cursor and precedes(cursor, saved.cursor) then
    -- XGROUP SETID has turned the group back. What was removed before that had its chance.
    save('removed', removed)
    return save('read_short_by', 0)
  end
  if not read then return end
  if cursor == info['last-generated-id'] then
    -- Some servers leave entries-read short for good after reading across a gap.
    return save('read_short_by', added - read)
  end
  if first and not precedes(cursor, first) then return end
  local accounted = math.max(read + (saved.read_short_by or 0), tonumber(saved.removed) or 0)
  if removed > accounted then
    add_to_total('destroyed', removed - accounted)
    save('removed', removed)
  end
end

-- Tells rescue.lua when the start of the stream nears entries that we keep waiting. A trimmer that spares unfinished
-- entries moves it once and then stops, so it takes two moves towards one entry to show that this one does not.
local function watch_the_start(info, position, last_trimmed_by_us)
  local throttle = load('throttle')
  local held_up = is_failing(outcomes_of(WHOLE_GROUP)) or throttle ~= nil and now < throttle.resumes + 60000
  local oldest = held_up and position['last-delivered-id']
  for _, holder in ipairs({RELEASED, WAITING, SUSPECTS}) do
    local row = held_by(holder, 1)[1]
    if row and (not oldest or precedes(row[1], oldest)) then oldest = row[1] end
  end
  local first = info['first-entry'] and info['first-entry'][1]
  local from, to = first and time_of(first), time_of(info['last-generated-id'])
  if not (oldest and from and to) then return redis.call('HDEL', state, 'cut') end

  local cut = load('cut') or {first = first, moves = 0}
  if cut.moves < 2 and cut.oldest ~= oldest then cut.moves, cut.oldest = 0, oldest end
  if first ~= cut.first and first ~= last_trimmed_by_us then
    cut.moves = cut.moves + 1
    local ahead = math.min(math.max(10000, 4 * (from - (time_of(cut.first) or from))), (to - from) / 2)
    if cut.moves >= 2 and (time_of(oldest) or 0) < from + ahead then
      local before = string.format('%d-0', from + ahead + 1)
      redis.call('HSET', state, 'rescue_before', before, 'rescue_undelivered', held_up and 1 or 0)
    end
  end
  cut.first = first
  store('cut', cut)
end
