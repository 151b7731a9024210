-- What joining and renewing share. ARGV[3] is the consumer, ARGV[4] its token, ARGV[5] the lease's lifetime.
local consumer, token, lifetime = ARGV[3], ARGV[4], ARGV[5]
local lease = lease_of(consumer)

local function extend()
  even_when_memory_is_full()
  redis.call('HSET', leases, consumer, cjson.encode({token = token, renewed = now, expires = now + lifetime}))
  if redis.call('EXISTS', wake) == 0 or #redis.call('XINFO', 'GROUPS', wake) == 0 then
    redis.call('XGROUP', 'CREATE', wake, group, '0', 'MKSTREAM')
  end
end
