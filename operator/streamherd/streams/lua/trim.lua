-- Trims a batch of a stream: entries beyond the newest ARGV[3] and older than ARGV[4] ms ('' for any age), but none
-- that a group has yet to read or acknowledge. The last two KEYS are that stream, and where we note its new start.
-- Returns {removed, 1 if there may be more}, and then the group that stood in the way, if one did.
--#include prelude
local target, trimmed, keep, older_than = KEYS[#KEYS - 1], KEYS[#KEYS], tonumber(ARGV[3]), tonumber(ARGV[4])
local BATCH, TAIL = 10000, 1000

local function oldest_id()
  return redis.call('XRANGE', target, '-', '+', 'COUNT', 1)[1][1]
end

local function next_id(id)
  local time, sequence = id:match('(%d+)-(%d+)')
  -- A Lua number would round a longer sequence. Keeping one entry more is safe.
  return #sequence < 15 and string.format('%s-%d', time, sequence + 1) or id
end

-- The lowest id that some group still needs, and that group.
local function needed_from()
  local lowest, by
  for _, row in ipairs(redis.call('XINFO', 'GROUPS', target)) do
    local other = fields_of(row)
    local id = next_id(other['last-delivered-id'])
    -- After XGROUP SETID, pending entries can lie ahead of the cursor.
    local pending = redis.call('XPENDING', target, other.name, '-', '+', 1)[1]
    if pending and precedes(pending[1], id) then id = pending[1] end
    if not lowest or precedes(id, lowest) then lowest, by = id, other.name end
  end
  return lowest, by
end

local surplus = redis.call('XLEN', target) - keep
-- A missing group is about to be made again, and will need what is there.
if surplus <= 0 or (target == stream and not group_info()) then return {0, 0} end

local bound = '18446744073709551615-18446744073709551615'
if older_than then
  if not time_of(oldest_id()) then return {0, 0} end
  bound = string.format('%d-1', math.max(now - older_than, 0))
end
local wanted_below = bound
local needed, blocker = needed_from()
if needed and precedes(needed, bound) then bound = needed end

-- Whole nodes go without their payloads being read. What is left to do lies within one node.
local budget = math.min(surplus, BATCH)
local removed = redis.call('XTRIM', target, 'MINID', '~', bound, 'LIMIT', budget)
local tail = 0
if removed < budget then
  tail = #redis.call('XRANGE', target, '-', '(' .. bound, 'COUNT', math.min(budget - removed, TAIL))
  if tail > 0 then removed = removed + redis.call('XTRIM', target, 'MAXLEN', keep + surplus - removed - tail) end
end

if removed > 0 and target == stream and redis.call('XLEN', target) > 0 then
  redis.call('SET', trimmed, oldest_id(), 'PX', 60000)
end
if removed == surplus then return {removed, 0} end
if removed == BATCH or tail == TAIL then return {removed, 1} end
return {removed, 0, precedes(oldest_id(), wanted_below) and blocker or nil}
