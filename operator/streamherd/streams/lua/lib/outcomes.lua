-- The record of how the work goes, for the group, each worker and each template revision.

-- A score rises by one for each entry that fails for the first time. At FAILING, failures are not the entries' fault.
local FAILING, HIGHEST_SCORE, SUCCESS_OUTWEIGHS = 5, 10, 4
local WHOLE_GROUP = 'outcomes'
local max_outage = rules.max_outage or 0

local function worker_field(consumer) return 'outcomes:worker:' .. consumer end

local function blank_outcomes()
  return {succeeded = 0, failed = 0, succeeded_at = 0, failed_at = 0, crashed_at = 0, score = 0, streak = 0}
end

local function outcomes_of(field)
  return load(field) or blank_outcomes()
end

local function is_failing(outcomes)
  return outcomes.failing_since ~= nil and now - outcomes.failing_since < max_outage
end

-- Whether the consumer's failures cost nothing now, or did at any time `since`.
local function is_excused(consumer, since)
  for _, field in ipairs({WHOLE_GROUP, worker_field(consumer)}) do
    local outcomes = outcomes_of(field)
    if is_failing(outcomes) or since and (outcomes.excused_at or 0) >= since then return true end
  end
  return false
end

-- `news` has counts of `succeeded`, `failed` and those of them that failed `first` time, and `crashed`.
local function add_outcomes(field, outcomes, news)
  local succeeded, failed = news.succeeded or 0, news.failed or 0
  outcomes.succeeded, outcomes.failed, outcomes.at = outcomes.succeeded + succeeded, outcomes.failed + failed, now
  outcomes.streak = succeeded > 0 and 0 or outcomes.streak + failed
  if succeeded > 0 then outcomes.succeeded_at = now end
  if failed > 0 then outcomes.failed_at = now end
  if news.crashed then outcomes.crashed_at, outcomes.succeeded_by_crash = now, outcomes.succeeded end
  if is_failing(outcomes) then outcomes.excused_at = now end
  local score = outcomes.score + (news.first or 0) - SUCCESS_OUTWEIGHS * succeeded
  outcomes.score = math.max(0, math.min(score, HIGHEST_SCORE))
  outcomes.failing_since = outcomes.score >= FAILING and (outcomes.failing_since or now) or nil
  store(field, outcomes)
end

local function record_for_worker(consumer, worker, news)
  add_outcomes(worker_field(consumer), worker, news)
  local field = worker.revision and 'outcomes:revision:' .. worker.revision
  if field then add_outcomes(field, outcomes_of(field), news) end
end

local function has_working_peer(consumer)
  for _, living in ipairs({leases, processes}) do
    for name in pairs(fields_of(redis.call('HGETALL', living))) do
      if name ~= consumer and outcomes_of(worker_field(name)).streak == 0 then return true end
    end
  end
  return false
end

local function record(consumer, news)
  local worker, all = outcomes_of(worker_field(consumer)), outcomes_of(WHOLE_GROUP)
  local was_failing = worker.failing_since
  -- In an outage no failure is the entry's own, whatever it did before.
  if all.failing_since then news.first = news.failed end
  worker.reports = worker.reports or news.reported
  record_for_worker(consumer, worker, news)
  -- One broken worker's probes must not look like an outage of all.
  if was_failing and not all.failing_since and has_working_peer(consumer) then news.first = 0 end
  add_outcomes(WHOLE_GROUP, all, news)
  add_to_total('failed', news.failed or 0)
end

-- A few kinds of error, each with its first text and a weight that fades as others come.
local function record_errors(texts)
  local KINDS_KEPT, kinds = 5, load('errors') or {}
  for _, kind in ipairs(kinds) do kind.weight = kind.weight * 0.98 ^ (#texts + (now - kind.at) / 1000) end
  for _, text in ipairs(texts) do
    local name, found = text:sub(1, 60):gsub('%x*%d%x*', ''), nil
    for _, kind in ipairs(kinds) do found = kind.name == name and kind or found end
    if not found then
      found = {name = name, text = text:sub(1, 300), weight = 0}
      kinds[math.min(#kinds + 1, KINDS_KEPT)] = found
    end
    found.weight = found.weight + 1
  end
  for _, kind in ipairs(kinds) do kind.at = now end
  table.sort(kinds, function(a, b) return a.weight > b.weight end)
  store('errors', kinds)
end

-- What a worker that reports its successes is told in return. streams/health.py names the parts.
local function health_of(consumer)
  local worker, all = outcomes_of(worker_field(consumer)), outcomes_of(WHOLE_GROUP)
  return {
    math.max(worker.score, all.score),
    is_failing(worker) and 1 or 0,
    worker.streak,
    now - all.succeeded_at,
    all.succeeded_by_crash and all.succeeded - all.succeeded_by_crash or -1,
    redis.call('HLEN', leases),
    redis.call('HEXISTS', state, 'throttle'),
  }
end
