-- Counts entries from `from` to `to`, until `limit` or the byte budget, since XRANGE copies the payloads.
-- Returns the count, the last id counted, whether that was all, and the first id.
local function count_range(from, to, limit)
  local count, bytes, page_size, first, last = 0, 0, 2, nil, ''
  while count < limit and bytes < BYTES_PER_CALL do
    local page = redis.call('XRANGE', stream, from, to, 'COUNT', page_size)
    for _, entry in ipairs(page) do bytes = bytes + size_of(entry[2]) end
    count = count + #page
    if #page > 0 then first, last = first or page[1][1], page[#page][1] end
    if #page < page_size or last == to then return count, last, true, first end
    from = '(' .. last
    local affordable = math.floor((BYTES_PER_CALL - bytes) * count / (bytes + 1))
    page_size = math.max(1, math.min(page_size * 8, limit - count, affordable))
  end
  return count, last, false, first
end
