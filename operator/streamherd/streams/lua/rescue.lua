-- Condemns a page of the entries that we keep waiting and that a producer's trimming is about to destroy. scan.lua has
-- said which. Returns {condemned, 1 if there may be more}.
--#include prelude
--#include counting
--#include holding
local before, undelivered_too = unpack(redis.call('HMGET', state, 'rescue_before', 'rescue_undelivered'))
if not before then return {0, 0} end
even_when_memory_is_full()

local rows = {}
for _, holder in ipairs({RELEASED, WAITING, SUSPECTS}) do
  for _, row in ipairs(redis.call('XPENDING', stream, group, '-', '(' .. before, PAGE - #rows, holder)) do
    rows[#rows + 1] = row
  end
end
local more = #rows == PAGE
if undelivered_too == '1' and not more then
  local found, _, all = count_range('(' .. group_info()['last-delivered-id'], '(' .. before, PAGE)
  for _, id in ipairs(hold_undelivered(found)) do rows[#rows + 1] = {id, WAITING, 0, 0} end
  more = not all
end
for i, note in ipairs(notes_of(rows)) do condemn(rows[i], note, note.reason or 'AboutToBeTrimmed') end
if not more then redis.call('HDEL', state, 'rescue_before', 'rescue_undelivered') end
return {#rows, more and 1 or 0}
