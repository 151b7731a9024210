-- Reads dead letters with ARGV[3] (XRANGE or XREVRANGE) from ARGV[4] to ARGV[5], cutting values to ARGV[6]
-- bytes unless that is 0. It writes nothing. Returns {1 if there may be more, entries}.
--#include prelude
local command, from, to, clip = ARGV[3], ARGV[4], ARGV[5], tonumber(ARGV[6])

-- XREVRANGE from before the first entry walks the whole stream, so it is never asked to.
local first = command == 'XREVRANGE' and redis.call('XRANGE', dead_letters, '-', '+', 'COUNT', 1)[1]
first = first and first[1]
if first and precedes(from, first) then return {0, {}} end

-- One at a time: a page asked for by count could be a gigabyte.
local entries, bytes = {}, 0
while #entries < PAGE and bytes < BYTES_PER_CALL do
  local entry = redis.call(command, dead_letters, from, to, 'COUNT', 1)[1]
  if not entry then return {0, entries} end
  local fields = entry[2]
  local size = size_of(fields)
  if clip > 0 and size > clip then
    for i = 2, #fields, 2 do fields[i] = fields[i]:sub(1, clip) end
  end
  entries[#entries + 1], bytes, from = entry, bytes + size, '(' .. entry[1]
  if entry[1] == to or entry[1] == first then return {0, entries} end
end
return {1, entries}
