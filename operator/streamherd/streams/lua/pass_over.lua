-- Releases up to ARGV[3] new entries untried, so that a probe gets one from further on. The newest is always left.
-- Returns the id before them, or nil if there were none.
--#include prelude
--#include counting
--#include holding
even_when_memory_is_full()

-- What is passed over stays pending, which costs memory.
local MOST_PENDING = 100000
local position = group_info()
local cursor = position['last-delivered-id']
local found = position.pending < MOST_PENDING and count_range('(' .. cursor, '+', ARGV[3] + 1) or 0
return #move(hold_undelivered(found - 1), RELEASED, 0) > 0 and cursor
