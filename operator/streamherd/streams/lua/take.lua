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

local rows, ids, attempts = held_by(RELEASED, count, from), {}, {}
for i, note in ipairs(notes_of(rows)) do
  local id = rows[i][1]
  if too_old(id, note) then
    condemn(rows[i], note, 'TooOld')
  else
    ids[#ids + 1], attempts[id] = id, attempts_of(rows[i], note) + 1
  end
end

local taken, out = {}, redis.call('HGET', state, 'suspect')
if #ids > 0 then
  for _, entry in ipairs(redis.call('XCLAIM', stream, group, consumer, 0, unpack(ids))) do
    if entry then
      taken[#taken + 1] = {entry[1], entry[2], attempts[entry[1]], entry[1] == out and 1 or 0}
      attempts[entry[1]] = nil
    end
  end
  -- What is left had been trimmed. Redis 6.2 keeps such an entry pending.
  for id in pairs(attempts) do forget_destroyed({id}) end
end
if #rows > 0 and #held_by(RELEASED, 1) > 0 then wake_workers() end
return taken
