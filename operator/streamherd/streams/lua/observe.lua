-- Everything that a decision needs of one group, as JSON. It writes nothing.
-- The age of the oldest held entry is sampled for consumers whose name begins with ARGV[3].
--#include prelude
--#include counting
local prefix = ARGV[3]

local function first_score(schedule)
  return tonumber(redis.call('ZRANGE', schedule, 0, 0, 'WITHSCORES')[2])
end

local view = {
  now = now,
  kind = redis.call('TYPE', stream).ok,
  owner = redis.call('GET', owner) or nil,
  state = fields_of(redis.call('HGETALL', state)),
  dead_letter_kind = redis.call('TYPE', dead_letters).ok,
  delayed = redis.call('ZCARD', delayed),
  delayed_due_at = first_score(delayed),
}
if view.dead_letter_kind == 'stream' then view.dead_letters = redis.call('XLEN', dead_letters) end
if view.kind ~= 'stream' then return cjson.encode(view) end

local info = fields_of(redis.call('XINFO', 'STREAM', stream))
view.length, view.last_id, view.added = info.length, info['last-generated-id'], info['entries-added']
local position, groups = group_info()
view.groups = groups
if not position then return cjson.encode(view) end

local cursor, first = position['last-delivered-id'], info['first-entry'] and info['first-entry'][1]
view.cursor, view.lag = cursor, position.lag or nil
if not first or not precedes(cursor, view.last_id) then
  view.counted, view.counted_all = 0, true
elseif precedes(cursor, first) then
  view.counted, view.counted_all, view.oldest_undelivered = info.length, true, first
else
  local _
  view.counted, _, view.counted_all, view.oldest_undelivered = count_range('(' .. cursor, '+', PAGE / 2)
end

view.consumers = {}
for i, row in ipairs(redis.call('XINFO', 'CONSUMERS', stream, group)) do
  local name, pending, idle, held_for = row[2], row[4], row[6], 0
  if pending > 0 and name == RELEASED then
    view.oldest_released = held_by(name, 1)[1][1]
  elseif pending > 0 and name:sub(1, #prefix) == prefix then
    for _, held in ipairs(held_by(name, 10)) do held_for = math.max(held_for, held[3]) end
  end
  view.consumers[i] = {name, pending, idle, held_for}
end
view.pending = position.pending
view.notes = redis.call('HLEN', notes)
view.leases = fields_of(redis.call('HGETALL', leases))
view.processes = fields_of(redis.call('HGETALL', processes))
view.retry_due_at, view.suspect_due_at = first_score(due), first_score(suspects)
return cjson.encode(view)
