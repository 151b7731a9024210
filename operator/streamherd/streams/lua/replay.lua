-- Gives dead letters back to this group, and deletes each in the same step. ARGV[3] says where a copy may be
-- added to the stream (Never, Unshared, Always), ARGV[4] is '1' for a dry run, and the letters' ids follow.
-- Returns a fate for as many as it dealt with. In place of the last may stand the fields of a copy that is too
-- wide for Lua: the caller adds that one, and then deletes its letter.
--#include prelude
--#include holding
--#include stamping
--#include copy_rule
local copies, dry_run = ARGV[3], ARGV[4] == '1'

local position, groups = group_info()
if not position then return redis.error_reply('NOGROUP the consumer group does not exist') end
local info = fields_of(redis.call('XINFO', 'STREAM', stream))

local no_copy = copy_refusal(copies, false, groups, info['last-generated-id'])
-- An old entry is the next to go from a stream that is being trimmed, so there a copy is the safer way.
local being_trimmed = (info['entries-added'] or math.huge) > info.length
local prefer_copy = being_trimmed and groups == 1 and not no_copy

local FACTS = {source = 1, ['source-id'] = 1, consumer = 1, reason = 1, error = 1, time = 1}

-- Our facts come last, so the payload keeps a field of its own that has the same name.
local function opened(fields)
  local facts, ours, payload = {}, {}, {}
  for i = #fields - 1, 1, -2 do
    local name = fields[i]:match('^streamherd%-(.+)')
    if FACTS[name] and not facts[name] then facts[name], ours[i] = fields[i + 1], true end
  end
  for i = 1, #fields, 2 do
    if not ours[i] then payload[#payload + 1], payload[#payload + 2] = fields[i], fields[i + 1] end
  end
  return facts, payload
end

-- The id alone is not enough: a stream that was made again may have used it for something else.
local function still_in_stream(id, payload)
  local entry = id and redis.pcall('XRANGE', stream, id, id, 'COUNT', 1)[1]
  if not entry or entry[1] ~= id then return false end
  local original, dead = stamped(entry[2], id, 0), stamped(payload, id, 0)
  if #original ~= #dead then return false end
  -- Not the stamps: the letter of an unstamped copy knows the first id, and the copy does not.
  for i = 1, #original - 8 do
    if original[i] ~= dead[i] then return false end
  end
  return true
end

local function on_its_way(id)
  local row = pending_row(id)
  if row then return row[2] ~= CONDEMNED end
  return precedes(position['last-delivered-id'], id)
end

local function release(id)
  redis.call('XCLAIM', stream, group, RELEASED, 0, id, 'FORCE', 'JUSTID')
  move({id}, RELEASED, 0)
  -- Its age starts again, or maxEntryAge would send it straight back.
  redis.call('HSET', notes, id, cjson.encode({first = string.format('%d-0', now)}))
end

local function fate_of(id, payload)
  local present = still_in_stream(id, payload)
  if present and on_its_way(id) then return 'AlreadyPending' end
  if present and not prefer_copy then return 'Released' end
  return no_copy or 'Copied'
end

-- Fails now if this user may not delete, or each attempt would leave a copy behind.
if not dry_run then redis.call('XDEL', dead_letters, '0-0') end

local fates, bytes = {}, 0
for i = 5, #ARGV do
  local letter, fate = redis.call('XRANGE', dead_letters, ARGV[i], ARGV[i])[1], 'Gone'
  if letter then
    local facts, payload = opened(letter[2])
    local id = facts['source-id']
    fate, bytes = fate_of(id, payload), bytes + 2 * size_of(payload)
    if not dry_run and fate ~= no_copy then
      if fate == 'Released' then
        release(id)
      elseif fate == 'Copied' then
        local fields = stamped(payload, id or letter[1], 0)
        local origin = fields[#fields - 6]
        if not stamps_copies(groups) then
          for _ = 1, 8 do fields[#fields] = nil end
        end
        if #payload > 2 * MAX_FIELDS then
          fates[#fates + 1] = fields
          return fates
        end
        redis.call('HSET', notes, redis.call('XADD', stream, '*', unpack(fields)), cjson.encode({origin = origin}))
      end
      redis.call('XDEL', dead_letters, letter[1])
    end
  end
  fates[#fates + 1] = fate
  if bytes > BYTES_PER_CALL then break end
end
return fates
