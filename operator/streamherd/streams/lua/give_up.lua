-- A worker gives up entries that it still holds. After its name come five arguments for each: id, blame,
-- reason, error, wait in milliseconds. Returns {to be tried again, condemned}.
-- One more argument reports its successes since it last did, and adds its health to the reply.
--#include prelude
--#include counting
--#include holding
--#include outcomes
--#include acknowledged
--#include settle
local consumer, succeeded = ARGV[3], (#ARGV - 3) % 5 == 1 and tonumber(ARGV[#ARGV]) or nil
even_when_memory_is_full()

local rows, failures, seen, blamed, postponed = {}, {}, {}, 0, 0
for i = 4, #ARGV - 4, 5 do
  local row = pending_row(ARGV[i])
  if row and row[2] == consumer and not seen[row[1]] then
    seen[row[1]] = true
    rows[#rows + 1] = row
    failures[#rows] = {blame = ARGV[i + 1], reason = ARGV[i + 2], error = ARGV[i + 3], wait = tonumber(ARGV[i + 4])}
    if ARGV[i + 1] ~= 'none' then blamed = blamed + 1 end
    if ARGV[i + 1] == 'later' then postponed = postponed + 1 end
  end
end
if blamed > 0 and not succeeded then record_acknowledged() end
local again, condemned = settle(consumer, rows, failures, {succeeded = succeeded, reported = succeeded and true})
add_to_total('retried', math.max(blamed - postponed - condemned, 0))
add_to_total('postponed', postponed)
return {again, condemned, succeeded and health_of(consumer)}
