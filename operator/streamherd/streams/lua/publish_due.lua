-- Adds delayed entries that are due to their stream. Returns {added, 1 if there may be more}.
--#include prelude
local added, bytes = 0, 0
while added < PAGE and bytes < BYTES_PER_CALL do
  local member = redis.call('ZRANGEBYSCORE', delayed, '-inf', now, 'LIMIT', 0, 1)[1]
  if not member then return {added, 0} end
  redis.call('XADD', stream, '*', unpack(cmsgpack.unpack(member:sub(33))))
  redis.call('ZREM', delayed, member)
  added, bytes = added + 1, bytes + #member
end
return {added, 1}
