-- What every script on one group shares. ARGV[1] is the group, ARGV[2] its rules as JSON; a script's own
-- arguments follow.
local stream, dead_letters, delayed, state, notes, due, suspects, leases, processes, wake, draining, owner, crashes
local KEYS_PER_STREAM, stream_in_use = 13, nil

-- Some scripts are given the keys of the resource's other streams too, after those of their own.
local function use_stream(number)
  stream_in_use = number
  stream, dead_letters, delayed, state, notes, due, suspects, leases, processes, wake, draining, owner, crashes =
    unpack(KEYS, (number - 1) * KEYS_PER_STREAM + 1, number * KEYS_PER_STREAM)
end
use_stream(1)
local group, rules = ARGV[1], cjson.decode(ARGV[2])

local RELEASED, WAITING = 'streamherd:released', 'streamherd:waiting'
local SUSPECTS, CONDEMNED = 'streamherd:suspects', 'streamherd:condemned'
local HOLDING = {[RELEASED] = true, [WAITING] = true, [SUSPECTS] = true, [CONDEMNED] = true}

-- A page of this many entries keeps a script within a few milliseconds on every supported server.
local PAGE = 200
local BYTES_PER_CALL = 1048576

local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

-- Redis checks its memory limit only until a script's first write. Recovery and its bookkeeping must go on
-- when memory is full; copying payloads must not, and so does not call this.
local function even_when_memory_is_full()
  redis.call('HDEL', state, '')
end

local function fields_of(list)
  local fields = {}
  for i = 1, #list, 2 do fields[list[i]] = list[i + 1] end
  return fields
end

local function size_of(fields)
  local bytes = 0
  for i = 1, #fields do bytes = bytes + #fields[i] end
  return bytes
end

-- Ids are compared as text, because their parts outgrow a Lua number.
local function precedes(a, b)
  local a_time, a_sequence = a:match('(%d+)-(%d+)')
  local b_time, b_sequence = b:match('(%d+)-(%d+)')
  if a_time == b_time then a_time, b_time = a_sequence, b_sequence end
  if #a_time ~= #b_time then return #a_time < #b_time end
  return a_time < b_time
end

-- The time in an id, in milliseconds. Nil where the id is a producer's own number: before 2001, or in the future.
local function time_of(id)
  local time = tonumber(id:match('%d+'))
  return time > 1e12 and time < now + 60000 and time or nil
end

-- This group's row of XINFO GROUPS (nil if it is missing), and how many groups the stream has.
local function group_info()
  if redis.call('EXISTS', stream) == 0 then return nil, 0 end
  local groups = redis.call('XINFO', 'GROUPS', stream)
  for _, row in ipairs(groups) do
    if row[2] == group then return fields_of(row), #groups end
  end
  return nil, #groups
end

-- Rows of {id, consumer, idle, deliveries}.
local function held_by(consumer, count, from)
  return redis.call('XPENDING', stream, group, from or '-', '+', count, consumer)
end

local function pending_row(id)
  return redis.call('XPENDING', stream, group, id, id, 1)[1]
end

local function add_to_total(name, amount)
  if amount ~= 0 then redis.call('HINCRBY', state, name, amount) end
end

local function load(field)
  local stored = redis.call('HGET', state, field)
  return stored and cjson.decode(stored) or nil
end

local function store(field, value)
  redis.call('HSET', state, field, cjson.encode(value))
end

local function has_undelivered()
  return #redis.call('XRANGE', stream, '(' .. group_info()['last-delivered-id'], '+', 'COUNT', 1) > 0
end

-- {token, renewed, expires}, in milliseconds of Redis's clock.
local function lease_of(consumer)
  local lease = redis.call('HGET', leases, consumer)
  return lease and cjson.decode(lease)
end

-- The only way in which a consumer is ever deleted: with entries, DELCONSUMER would lose them.
local function delete_if_empty(consumer)
  if #held_by(consumer, 1) > 0 then return false end
  redis.call('XGROUP', 'DELCONSUMER', stream, group, consumer)
  return true
end

-- Library workers make the wake stream and wait on it, because a claim wakes no blocked reader.
local function wake_workers()
  redis.call('XADD', wake, 'NOMKSTREAM', 'MAXLEN', 1, '*', 'released', 1)
end
