-- Destroys the group and our keys for it, unless another resource has come to own it. Returns 1 if it did.
--#include prelude
local current = redis.call('GET', owner)
if current and current ~= ARGV[3] then return 0 end
even_when_memory_is_full()
if group_info() then redis.call('XGROUP', 'DESTROY', stream, group) end
redis.call('UNLINK', state, notes, due, suspects, leases, processes, wake, draining, owner, crashes)
return 1
