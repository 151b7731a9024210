-- Adds ARGV[4] to the running total ARGV[3].
--#include prelude
even_when_memory_is_full()
add_to_total(ARGV[3], tonumber(ARGV[4]))
