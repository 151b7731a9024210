-- The moves that are due, by name, and the milliseconds until more falls due, or nil.
local function due_moves()
  local moves, next_in = {}, nil
  local function has_due(schedule)
    if redis.call('EXISTS', schedule) == 0 then return false end
    local upcoming = redis.call('ZRANGEBYSCORE', schedule, now + 1, '+inf', 'WITHSCORES', 'LIMIT', 0, 1)[2]
    if upcoming then next_in = math.min(next_in or math.huge, upcoming - now) end
    return redis.call('ZCOUNT', schedule, '-inf', now) > 0
  end
  local out, sent_at, crashed_at, rescue =
    unpack(redis.call('HMGET', state, 'suspect', 'lot_sent_at', 'suspected_at', 'rescue_before'))
  local narrowing = has_due(suspects) or redis.call('EXISTS', crashes) == 1
  -- Suspects go out a lot at a time, and nobody says when one is done.
  if narrowing and now - math.max(sent_at or 0, crashed_at or 0) < 2000 then next_in = 50 end
  if has_due(delayed) then moves[#moves + 1] = 'publish_due' end
  -- Suspects that are not yet due need advance.lua too, which keeps workers' own sweeps off them.
  if has_due(due) or narrowing or out or redis.call('EXISTS', suspects) == 1 then moves[#moves + 1] = 'advance' end
  if rescue then moves[#moves + 1] = 'rescue' end
  if rescue or #held_by(CONDEMNED, 1) > 0 then moves[#moves + 1] = 'dead_letter' end
  return moves, next_in
end
