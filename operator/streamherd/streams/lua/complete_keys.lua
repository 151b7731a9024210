-- Marks idempotency keys as done for ARGV[3] milliseconds. Keys and arguments are as in claim_keys.lua.
--#include prelude
even_when_memory_is_full()
for i = 4, #ARGV do redis.call('SET', KEYS[#KEYS - #ARGV + i], 'done', 'PX', ARGV[3]) end
return {}
