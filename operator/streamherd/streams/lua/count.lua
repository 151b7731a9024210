-- Returns {entries counted in a range, the last id counted, 1 if that was all}.
--#include prelude
--#include counting
local count, last, all = count_range(ARGV[3], ARGV[4], 5 * PAGE)
return {count, last, all and 1 or 0}
