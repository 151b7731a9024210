-- Claims an idempotency key for each entry. The keys follow the prelude's; ARGV[3] is a claim's lifetime, and
-- the entries' ids follow it. Returns for each: 0 granted, 1 another entry has it, 2 done before.
-- A claim is the claimant's id, and counts only while a worker holds that entry. So it needs no renewal, and
-- ends by itself when the entry fails or its worker dies.
--#include prelude
even_when_memory_is_full()

local answers = {}
for i = 4, #ARGV do
  local id, key = ARGV[i], KEYS[#KEYS - #ARGV + i]
  local claim = redis.call('GET', key)
  local rival = claim and claim ~= 'done' and claim ~= id and pending_row(claim)
  if claim == 'done' then
    answers[i - 3] = 2
  elseif rival and not HOLDING[rival[2]] then
    answers[i - 3] = 1
  else
    redis.call('SET', key, id, 'PX', ARGV[3])
    answers[i - 3] = 0
  end
end
return answers
