-- Releases one page of the entries whose backoff is over, and the next suspect if none is out.
-- Returns {released, 1 if more are due}.
--#include prelude
--#include holding
even_when_memory_is_full()

-- Takes what is due off a schedule. A worker may have claimed an entry early, and then it is no longer ours.
local function pop_due(schedule, holder, wanted)
  local ids, rows = redis.call('ZRANGEBYSCORE', schedule, '-inf', now, 'LIMIT', 0, PAGE), {}
  for _, id in ipairs(ids) do
    redis.call('ZREM', schedule, id)
    local row = pending_row(id)
    if row and row[2] == holder then rows[#rows + 1] = row end
    if #rows == wanted then break end
  end
  local fresh = {}
  for i, note in ipairs(notes_of(rows)) do
    if too_old(rows[i][1], note) then condemn(rows[i], note, 'TooOld') else fresh[#fresh + 1] = rows[i][1] end
  end
  return move(fresh, RELEASED), #ids == PAGE
end

local function still_out(id)
  local row = pending_row(id)
  if row then return row[2] == RELEASED or not HOLDING[row[2]] end
  -- A requeued copy is pending only once it has been read.
  return precedes(group_info()['last-delivered-id'], id) and #redis.call('XRANGE', stream, id, id) > 0
end

-- Whatever the last crash released may hold another poison entry, and must not share the suspect's batch.
local way_is_clear = #held_by(RELEASED, 1) == 0
local released, more = pop_due(due, WAITING, PAGE)
local count = #released

local out = redis.call('HGET', state, 'suspect')
if not out or not still_out(out) then
  out = way_is_clear and pop_due(suspects, SUSPECTS, 1)[1]
  if out then
    count = count + 1
    redis.call('HSET', state, 'suspect', out)
  else
    redis.call('HDEL', state, 'suspect')
  end
end

-- Keep the other suspects looking freshly delivered, or a worker's own sweep would take them all together.
local others = held_by(SUSPECTS, 5 * PAGE)
if #others > 0 and others[1][3] >= 250 then
  for i, row in ipairs(others) do others[i] = row[1] end
  move(others, SUSPECTS)
end
return {count, more and 1 or 0}
