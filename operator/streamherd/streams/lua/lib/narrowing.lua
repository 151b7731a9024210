-- Sending suspects out: half of a crash's at a time, so that no two lots meet in one process.
-- It needs the counting and crash libraries.

-- A worker is taken to read no more than this many entries at once.
local FAR_APART = 100
-- A lot that crashes costs seconds. So few suspects go one at a time, where the last lot was done this quickly.
local FEW, QUICKLY = 16, 1000

-- The XPENDING row of an unfinished entry. A requeued copy is pending only once it has been read, and has no consumer.
local function unfinished(id)
  local row = pending_row(id)
  if row then return row end
  local unread = precedes(group_info()['last-delivered-id'], id) and #redis.call('XRANGE', stream, id, id) > 0
  return unread and {id, false, 0} or nil
end

-- A long job, or a hung one, must not hold up other suspects for ever. They wait longer with each crash.
local function is_awaited(row, note)
  if not row[2] or row[2] == RELEASED or note.reclaimed then return true end
  return row[3] < 5000 * 4 ^ ((note.crashes or 1) - 1)
end

local function last_lot_is_near()
  local id = redis.call('HGET', state, 'suspect')
  local row = id and unfinished(id)
  if row and not row[2] then return select(3, count_range('(' .. id, '+', FAR_APART)) end
  if row and (row[2] == RELEASED or not HOLDING[row[2]]) then return is_awaited(row, notes_of({row})[1]) end
  if id and not row then
    redis.call('HSET', state, 'lot_took', now - (redis.call('HGET', state, 'lot_sent_at') or 0))
  end
  if id then redis.call('HDEL', state, 'suspect') end
end

local function send_out(ids)
  table.sort(ids, precedes)
  local moved = move(ids, RELEASED)
  if #moved > 0 then redis.call('HSET', state, 'suspect', moved[#moved], 'lot_sent_at', now) end
  return #moved
end

local budget, more_to_drop = 5 * PAGE, false

-- Drops a crash's finished entries. Returns those that wait, the least suspected first, and whether they are all that
-- is left and each of the others is known to be done; or nothing while some are awaited.
local function left_of(number)
  local low, high = scores_of(number)
  local waiting, others, undecided, most = {}, false, false, {}
  on_each_stream(function()
    local top = redis.call('ZRANGE', crashes, high, low, 'BYSCORE', 'REV', 'LIMIT', 0, 1)[1]
    most.crashes = math.max(most.crashes or 1, top and notes_of({{top}})[1].crashes or 1)
  end)
  local awaited = on_each_stream(function(stream_number)
    undecided = undecided or (load('crash:' .. number) or {}).undecided
    local page = redis.call('ZRANGEBYSCORE', crashes, low, high, 'WITHSCORES', 'LIMIT', 0, 2 * PAGE)
    local dropped = false
    for i = 1, #page, 2 do
      budget = budget - 1
      local row = unfinished(page[i])
      local note = row and notes_of({row})[1]
      if not row or note.crash ~= number then
        dropped = redis.call('ZREM', crashes, page[i])
      elseif row[2] == SUSPECTS then
        waiting[#waiting + 1] = {row = row, score = tonumber(page[i + 1]), stream = stream_number}
      elseif is_awaited(row, note.reclaimed and note or most) then
        return true
      else
        others = true
      end
    end
    if #page == 4 * PAGE then
      others, more_to_drop = true, more_to_drop or dropped
      return dropped
    end
  end)
  if awaited then return end
  table.sort(waiting, function(a, b) return a.score < b.score end)
  return waiting, not others, not undecided
end

-- Takes each crash of this stream a step on, and sends out one lot if `may_send`. Returns how many went out.
local function narrow_down(may_send)
  local sent, after = 0, '-inf'
  while budget > 0 do
    local score = redis.call('ZRANGEBYSCORE', crashes, after, '+inf', 'WITHSCORES', 'LIMIT', 0, 1)[2]
    if not score then break end
    local number = math.floor(score / PER_CRASH)
    local waiting, all, decided = left_of(number)
    if waiting and #waiting == 1 then
      use_stream(waiting[1].stream)
      judge_last(number, waiting[1].row, all and decided)
    elseif waiting and #waiting > 1 and may_send and sent == 0 then
      local ids, took = {}, tonumber(redis.call('HGET', state, 'lot_took')) or math.huge
      for i = 1, #waiting <= FEW and took < QUICKLY and 1 or #waiting / 2 do
        if waiting[i].stream == waiting[1].stream then ids[#ids + 1] = waiting[i].row[1] end
      end
      use_stream(waiting[1].stream)
      sent = send_out(ids)
    end
    use_stream(1)
    after = (number + 1) * PER_CRASH
  end
  return sent
end
