-- Deletes those of the named consumers that hold nothing and have no live lease. Returns their names.
--#include prelude
even_when_memory_is_full()

local deleted = {}
for i = 3, #ARGV do
  local consumer = ARGV[i]
  local lease = lease_of(consumer)
  if not (lease and lease.expires > now) and delete_if_empty(consumer) then
    redis.call('HDEL', leases, consumer)
    redis.call('HDEL', processes, consumer)
    redis.pcall('XGROUP', 'DELCONSUMER', wake, group, consumer)
    deleted[#deleted + 1] = consumer
  end
end
return deleted
