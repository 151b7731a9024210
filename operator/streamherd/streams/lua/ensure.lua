-- Makes the group if it is missing. ARGV[3] is '0', '$', an id, or '' if the user has not said; ARGV[4] is
-- '1' if the caller has seen the group before. Returns 'existed', 'created' or 'ambiguous'.
--#include prelude
local start, seen_before = ARGV[3], ARGV[4] == '1'
if group_info() then return 'existed' end

local info = {length = 0, ['last-generated-id'] = '0-0'}
if redis.call('EXISTS', stream) == 1 then info = fields_of(redis.call('XINFO', 'STREAM', stream)) end

if seen_before then
  -- Where it first started no longer matters: skip nothing that was not finished.
  start = redis.call('HGET', state, 'floor')
  if not start or not info['first-entry'] or precedes(info['last-generated-id'], start) then start = '0' end
elseif start == '' then
  if info.length > 0 then return 'ambiguous' end
  start = '0'
end

local added = info['entries-added']
if start == '$' and added then
  -- Without ENTRIESREAD such a group has no lag until it has read the whole stream.
  redis.call('XGROUP', 'CREATE', stream, group, start, 'ENTRIESREAD', added)
else
  redis.call('XGROUP', 'CREATE', stream, group, start, 'MKSTREAM')
end
redis.call('DEL', notes, due, suspects, crashes)
redis.call('HDEL', state, 'suspect', 'offered', 'read_short_by', 'start', 'scan_from', 'notes_from', 'seen', 'cut')
local cursor, removed = group_info()['last-delivered-id'], (added or 0) - info.length
redis.call('HSET', state, 'floor', cursor, 'removed', removed)
if cursor == '0-0' then redis.call('HSET', state, 'start', cursor, 'start_count', removed) end
return 'created'
