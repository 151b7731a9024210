-- Releases up to ARGV[3] new entries untried, so that a probe gets one from further on. The newest is always left.
--#include prelude
--#include counting
--#include holding
even_when_memory_is_full()

-- What is passed over stays pending, which costs memory.
local MOST_PENDING = 100000
if group_info().pending < MOST_PENDING then
  local found = count_range('(' .. group_info()['last-delivered-id'], '+', ARGV[3] + 1)
  move(hold_undelivered(found - 1), RELEASED, 0)
end
