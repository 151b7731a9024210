-- Sets the owner key to ARGV[4] for ARGV[5] ms, or deletes it if that is '', provided that it still holds
-- ARGV[3] ('' for nothing). Returns 1 if it did.
--#include prelude
if (redis.call('GET', owner) or '') ~= ARGV[3] then return 0 end
even_when_memory_is_full()
if ARGV[4] == '' then
  redis.call('DEL', owner)
else
  redis.call('SET', owner, ARGV[4], 'PX', ARGV[5])
  -- The mark outlives the owner key: if it goes, Redis has lost data.
  redis.call('HSETNX', state, 'managed_since', now)
end
return 1
