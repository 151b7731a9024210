-- Releases one page of the entries whose backoff is over, confirms last attempts, and sends suspects out.
-- Returns {moved, 1 if more are due}.
--#include prelude
--#include counting
--#include holding
--#include outcomes
--#include settle
--#include crash
--#include narrowing
even_when_memory_is_full()

-- A last attempt counts after this long, even if its worker has neither succeeded nor turned out to be failing.
local LONGEST_DOUBT, ASK_AGAIN_IN = 60000, 250

-- Takes what is due off a schedule. A worker may have claimed an entry early, and then it is no longer ours.
local function pop_due(schedule, holder, wanted, by)
  local ids, rows = redis.call('ZRANGEBYSCORE', schedule, '-inf', by, 'LIMIT', 0, PAGE), {}
  for _, id in ipairs(ids) do
    redis.call('ZREM', schedule, id)
    local row = pending_row(id)
    if row and row[2] == holder then rows[#rows + 1] = row end
    if #rows == wanted then break end
  end
  return rows, #ids == PAGE
end

local others_to_try
local function has_others_to_try()
  if others_to_try == nil then
    others_to_try = has_undelivered()
    for _, row in ipairs(redis.call('XINFO', 'CONSUMERS', stream, group)) do
      if row[4] > 0 and (row[2] == RELEASED or not HOLDING[row[2]]) then others_to_try = true end
    end
  end
  return others_to_try
end

local moved = 0
local function fate_when_due(row, note)
  local attempts, failed_at, consumer = attempts_of(row, note), note.failed_at, note.consumer
  if failed_at and is_excused(consumer, failed_at) then
    note.reason, note.consumer, note.failed_at = nil, nil, nil
    return WAITING, refunded(row, note), backoff(row[1], 1)
  end
  local doubted = failed_at and now - failed_at < LONGEST_DOUBT
  if doubted and outcomes_of(worker_field(consumer)).succeeded_at <= failed_at and has_others_to_try() then
    return WAITING, attempts, ASK_AGAIN_IN
  end
  moved = moved + 1
  return failed_at and CONDEMNED or RELEASED, attempts
end

local retries, more = pop_due(due, WAITING, PAGE, now)
dispose(retries, fate_when_due)

-- In an outage new entries are the better probes: the suspects may all be poison.
local may_send = not on_each_stream(last_lot_is_near)
  and not (is_failing(outcomes_of(WHOLE_GROUP)) and has_undelivered())
local sent = narrow_down(may_send)
if may_send and sent == 0 then
  local rows = pop_due(suspects, SUSPECTS, 1, is_resting() and 0 or now)
  local row, note = rows[1], notes_of(rows)[1]
  if row and too_old(row[1], note) then condemn(row, note, 'TooOld') elseif row then sent = send_out({row[1]}) end
end

-- Keep the other suspects looking freshly delivered, or a worker's own sweep would take them all together.
local others, stale = held_by(SUSPECTS, 5 * PAGE), {}
for _, row in ipairs(others) do
  if row[3] >= 250 then stale[#stale + 1] = row[1] end
end
move(stale, SUSPECTS)
return {moved + sent, (more or more_to_drop) and 1 or 0}
