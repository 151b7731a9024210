-- Schedules one entry. KEYS[1] is the stream's delayed set; ARGV is a unique 32-character token, the delay in
-- milliseconds, and the fields.
local clock = redis.call('TIME')
local fields = {}
for i = 3, #ARGV do fields[i - 2] = ARGV[i] end
local due_at = clock[1] * 1000 + math.ceil(clock[2] / 1000) + ARGV[2]
return redis.call('ZADD', KEYS[1], 'NX', due_at, ARGV[1] .. cmsgpack.pack(fields))
