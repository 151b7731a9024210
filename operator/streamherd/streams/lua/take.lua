-- Delivers released entries to a consumer. Returns rows of {id, fields, attempt, 1 if it is the suspect}.
-- They are the oldest, unless ARGV[5] is an id to begin after, and ARGV[6] how many more to pass over if there are any.
--#include prelude
--#include holding
local consumer, count = ARGV[3], math.min(tonumber(ARGV[4]), PAGE)
even_when_memory_is_full()

local from = '-'
if ARGV[5] then
  local ahead = held_by(RELEASED, ARGV[6] + count, '(' .. ARGV[5])
  if #ahead > 0 then from = ahead[math.max(#ahead - count + 1, 1)][1] end
end

-- One at a time, since a claim copies the payload.
local rows, taken, bytes, out = held_by(RELEASED, count, from), {}, 0, redis.call('HGET', state, 'suspect')
for i, note in ipairs(notes_of(rows)) do
  local id = rows[i][1]
  if too_old(id, note) then
    condemn(rows[i], note, 'TooOld')
  else
    local entry = redis.call('XCLAIM', stream, group, consumer, 0, id)[1]
    if entry then
      taken[#taken + 1] = {id, entry[2], attempts_of(rows[i], note) + 1, id == out and 1 or 0}
      bytes = bytes + size_of(entry[2])
    else
      -- It had been trimmed. Redis 6.2 keeps such an entry pending.
      forget_destroyed({id})
    end
  end
  if bytes > BYTES_PER_CALL then break end
end
if #rows > 0 and #held_by(RELEASED, 1) > 0 then wake_workers() end
return taken
