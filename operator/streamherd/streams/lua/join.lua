-- Takes the lease on a consumer's name, unless another process has it. A live lease is taken over only if its
-- token begins with ARGV[6], by which the caller knows its holder to be dead.
-- Returns {the time, 1 if entries are pending under the name}, or nil.
--#include prelude
--#include leasing
local takes_over = ARGV[6]

if lease and lease.expires > now and lease.token ~= token then
  if takes_over == '' or lease.token:sub(1, #takes_over) ~= takes_over then return nil end
end
local pending = #held_by(consumer, 1)
extend()
redis.call('XGROUP', 'CREATECONSUMER', stream, group, consumer)
-- Wake-ups that the last holder read but did not live to acknowledge.
redis.call('XGROUP', 'DELCONSUMER', wake, group, consumer)
return {now, pending}
