-- Releases one page of what a consumer was given up to a moment; after a crash, on each of the resource's streams.
-- Returns {released, cursor ('' when done), 1 if a renewed lease forbade it}.
--#include prelude
--#include counting
--#include holding
--#include outcomes
--#include acknowledged
--#include settle
--#include crash
local consumer, place = ARGV[3], ARGV[4] == '-' and {stream = 1, from = '-'} or cjson.decode(ARGV[4])
local delivered_by, alive_after = tonumber(ARGV[5]), tonumber(ARGV[6])
local blame, reason, process, revision = ARGV[7], ARGV[8], ARGV[9], ARGV[10]
local crashed = blame == 'crash' or blame == 'silence'
even_when_memory_is_full()

-- A new pod does not inherit what was wrong with the last one of its name.
local function record_process()
  redis.call('HSET', processes, consumer, process)
  local field, pod = worker_field(consumer), process:match('^[^/]*')
  local worker = outcomes_of(field)
  if worker.pod == pod then return end
  if worker.pod then worker = blank_outcomes() end
  worker.pod, worker.revision, worker.at = pod, revision ~= '' and revision or nil, now
  store(field, worker)
end

local released = 0
local function done(spared)
  if process ~= '' then record_process() end
  return {released, '', spared}
end

local lease = lease_of(consumer)
if lease and lease.renewed > alive_after then return done(1) end

local function take_back(rows, first_page)
  if blame ~= 'none' and first_page then record_acknowledged() end
  if crashed then
    place.crash = place.crash or new_crash()
    if rules.max_attempts then
      suspect(place.crash, rows)
    else
      dispose(rows, function(row, note) return RELEASED, attempts_of(row, note) end)
    end
  else
    local failures = {}
    for i, row in ipairs(rows) do failures[i] = {blame = blame, reason = reason, at = now - row[3]} end
    settle(consumer, rows, failures, {})
  end
  released = released + #rows
  add_to_total('released', #rows)
end

local more = on_each_stream(function(number)
  if number < place.stream or number > 1 and not crashed then return end
  if number > place.stream then place.stream, place.from = number, '-' end
  local page, rows = held_by(consumer, PAGE, place.from), {}
  for _, row in ipairs(page) do
    if now - row[3] <= delivered_by then rows[#rows + 1] = row end
  end
  if #rows > 0 then
    take_back(rows, place.from == '-')
    if crashed and place.recorded ~= number then
      place.recorded = number
      record(consumer, {failed = 1, first = place.crash.explained and 0 or 1, crashed = true})
      record_errors({reason})
    end
  end
  if #page == PAGE then place.from = '(' .. page[PAGE][1] end
  return #page == PAGE
end)

if more then
  -- The lease stays, revoked, so that whoever comes next finishes the job if we die here.
  if lease then
    redis.call('HSET', leases, consumer, cjson.encode({token = '', renewed = lease.renewed, expires = 0}))
  end
  return {released, cjson.encode(place), 0}
end
if place.crash then
  -- A lost node is as silent as a frozen process, so silence counts only against entries that have been in a crash.
  close_crash(place.crash, consumer, (blame == 'crash' or place.crash.repeated) and reason or nil)
end
redis.call('HDEL', leases, consumer)
return done(0)
