-- Everything that a decision needs of one group, as JSON. It writes nothing.
-- The age of the oldest held entry is sampled for consumers whose name begins with ARGV[3].
--#include prelude
--#include counting
--#include copy_rule
--#include due
local prefix = ARGV[3]

local snapshot = {
  now = now,
  kind = redis.call('TYPE', stream).ok,
  owner = redis.call('GET', owner) or nil,
  state = fields_of(redis.call('HGETALL', state)),
  dead_letter_kind = redis.call('TYPE', dead_letters).ok,
  delayed = redis.call('ZCARD', delayed),
}
if snapshot.dead_letter_kind == 'stream' then snapshot.dead_letters = redis.call('XLEN', dead_letters) end
if snapshot.kind ~= 'stream' then return cjson.encode(snapshot) end

local info = fields_of(redis.call('XINFO', 'STREAM', stream))
snapshot.length, snapshot.last_id, snapshot.added = info.length, info['last-generated-id'], info['entries-added']
local position, groups = group_info()
snapshot.copy_refusal = copy_refusal(rules.copies, rules.despite_producer_ids, groups, snapshot.last_id)
if not position then return cjson.encode(snapshot) end

local cursor, first = position['last-delivered-id'], info['first-entry'] and info['first-entry'][1]
snapshot.cursor, snapshot.lag = cursor, position.lag or nil
local _, oldest_undelivered, oldest_released
if not first or not precedes(cursor, snapshot.last_id) then
  snapshot.counted, snapshot.counted_all = 0, true
elseif precedes(cursor, first) then
  snapshot.counted, snapshot.counted_all, oldest_undelivered = info.length, true, first
else
  snapshot.counted, _, snapshot.counted_all, oldest_undelivered = count_range('(' .. cursor, '+', PAGE / 2)
end

snapshot.consumers = {}
for i, row in ipairs(redis.call('XINFO', 'CONSUMERS', stream, group)) do
  local name, pending, idle, held_for = row[2], row[4], row[6], 0
  if pending > 0 and name == RELEASED then
    oldest_released = held_by(name, 1)[1][1]
  elseif pending > 0 and name:sub(1, #prefix) == prefix then
    for _, held in ipairs(held_by(name, 10)) do held_for = math.max(held_for, held[3]) end
  end
  snapshot.consumers[i] = {name, pending, idle, held_for}
end
snapshot.pending = position.pending
snapshot.notes = redis.call('HLEN', notes)
snapshot.leases = fields_of(redis.call('HGETALL', leases))
snapshot.processes = fields_of(redis.call('HGETALL', processes))
snapshot.scheduled = redis.call('EXISTS', due, suspects, crashes) > 0 or snapshot.state.suspect ~= nil
snapshot.due, snapshot.next_due_in = due_moves()
local function added_at(id) return id and time_of(snapshot.last_id) and time_of(id) or now end
snapshot.oldest_waiting_age = now - math.min(now, added_at(oldest_undelivered), added_at(oldest_released))
return cjson.encode(snapshot)
