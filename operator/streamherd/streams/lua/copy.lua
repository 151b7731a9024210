-- Copies held entries to a stream and then acknowledges them: released ones to the end of their own stream
-- ('requeue'), or condemned ones to the dead-letter stream ('dead_letter').
-- Returns {copied, 1 if there may be more}, followed by id and fields if it met an entry too wide for Lua.
-- The caller writes that one itself and calls again with its old and new id.
--#include prelude
--#include holding
--#include stamping
--#include copy_rule
local requeue, written_id, written_as = ARGV[3] == 'requeue', ARGV[4], ARGV[5]
local holder, destination = requeue and RELEASED or CONDEMNED, requeue and stream or dead_letters

local info = requeue and fields_of(redis.call('XINFO', 'STREAM', stream))

local function annotated(row, note, original)
  if requeue and not stamps_copies(info.groups) then return original end
  local fields = stamped(original, note.origin or row[1], attempts_of(row, note))
  local function add(name, value) fields[#fields + 1], fields[#fields + 2] = 'streamherd-' .. name, value end
  if not requeue then
    add('source', stream)
    add('source-id', row[1])
    add('consumer', note.consumer or '')
    add('reason', note.reason or 'MaxAttempts')
    add('error', note.error or '')
    add('time', string.format('%d', now))
  end
  return fields
end

local out = redis.call('HGET', state, 'suspect')
local function finish(row, note, new_id)
  redis.call('XACK', stream, group, row[1])
  if next(note) then redis.call('HDEL', notes, row[1]) end
  if not requeue then return end
  local attempts = attempts_of(row, note)
  note.carried = attempts > 0 and attempts or nil
  if rules.max_age then note.first = note.first or row[1] end
  note.origin = note.origin or row[1]
  redis.call('HSET', notes, new_id, cjson.encode(note))
  local score = note.crash and redis.call('ZSCORE', crashes, row[1])
  if score then
    redis.call('ZREM', crashes, row[1])
    redis.call('ZADD', crashes, score, new_id)
  end
  if row[1] == out then redis.call('HSET', state, 'suspect', new_id) end
end

local copied = 0
local function reply(...)
  add_to_total(requeue and 'requeued' or 'dead_lettered', copied)
  if requeue then add_to_total('offered', -copied) end
  return {copied, ...}
end

if written_id then
  local row = pending_row(written_id)
  if row and row[2] == holder then
    finish(row, notes_of({row})[1], written_as)
    copied = 1
  end
  return reply(1)
end

if requeue and copy_refusal(rules.copies, rules.despite_producer_ids, info.groups, info['last-generated-id']) then
  return reply(0)
end
if redis.acl_check_cmd and not redis.acl_check_cmd('XACK', stream, group, '0-0') then
  return redis.error_reply('NOPERM this user may not run XACK, so each copy would be made again and again')
end

local rows, bytes = held_by(holder, PAGE / 2), 0
for i, note in ipairs(notes_of(rows)) do
  local row = rows[i]
  local entry = redis.call('XRANGE', stream, row[1], row[1])[1]
  if not entry then
    forget_destroyed(row)
  elseif requeue and too_old(row[1], note) then
    condemn(row, note, 'TooOld')
  else
    local fields = annotated(row, note, entry[2])
    if #entry[2] > 2 * MAX_FIELDS then return reply(1, row[1], fields) end
    -- The copy comes first: if it is refused the script stops here, and the entry is still pending.
    finish(row, note, redis.call('XADD', destination, '*', unpack(fields)))
    copied, bytes = copied + 1, bytes + size_of(fields)
    if bytes > BYTES_PER_CALL then return reply(1) end
  end
end
return reply(#rows == PAGE / 2 and 1 or 0)
