-- Bounding the attempts of workers that claim pending entries by themselves. It needs the crash library.

-- The entries from `from` that the consumer was given too often. A count says nothing of which entry in a batch failed, so
-- those that were always delivered together are split up like the suspects of a crash.
local function settle_reclaimed(consumer, from)
  local rows, batches, ordered = held_by(consumer, PAGE, from), {}, {}
  for i, note in ipairs(notes_of(rows)) do
    if attempts_of(rows[i], note) > rules.max_attempts then
      local key = rows[i][3] .. ' ' .. (note.crashes or 0)
      if not batches[key] then
        batches[key] = {first = not note.reclaimed}
        ordered[#ordered + 1] = batches[key]
      end
      table.insert(batches[key], rows[i])
    end
  end
  for _, batch in ipairs(ordered) do
    local news = {first = batch.first and 1 or 0, crashed = true}
    if #batch == 1 then
      settle(consumer, batch, {{blame = 'error', reason = 'MaxAttempts'}}, news)
    else
      news.failed = 1
      record(consumer, news)
      record_errors({'MaxAttempts'})
      if not is_excused(consumer) then suspect(new_crash(), batch, true) end
    end
  end
end
