-- One page of pending entries from ARGV[3], of the consumer ARGV[4] if there is one. It writes nothing.
-- Returns rows of {id, consumer, idle, attempts, milliseconds until due or nil}.
--#include prelude
--#include holding
local rows = ARGV[4] and held_by(ARGV[4], PAGE, ARGV[3]) or redis.call('XPENDING', stream, group, ARGV[3], '+', PAGE)
local schedules = {[WAITING] = due, [SUSPECTS] = suspects}
for i, note in ipairs(notes_of(rows)) do
  local row = rows[i]
  local due_at = schedules[row[2]] and redis.call('ZSCORE', schedules[row[2]], row[1])
  row[4], row[5] = attempts_of(row, note), due_at and math.max(due_at - now, 0) or false
end
return rows
