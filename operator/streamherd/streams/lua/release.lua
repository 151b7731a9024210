-- Releases one page of what a consumer was given up to a moment.
-- Returns {released, cursor ('' when done), 1 if a renewed lease forbade it}.
--#include prelude
--#include holding
--#include settle
local consumer, from = ARGV[3], ARGV[4]
local delivered_by, alive_after = tonumber(ARGV[5]), tonumber(ARGV[6])
local failure, process = {blame = ARGV[7], reason = ARGV[8]}, ARGV[9]
even_when_memory_is_full()

local function done(released, spared)
  if process ~= '' then redis.call('HSET', processes, consumer, process) end
  return {released, '', spared}
end

local lease = lease_of(consumer)
if lease and lease.renewed > alive_after then return done(0, 1) end

local page, rows, failures = held_by(consumer, PAGE, from), {}, {}
for _, row in ipairs(page) do
  if now - row[3] <= delivered_by then rows[#rows + 1], failures[#rows + 1] = row, failure end
end
failure.alone = #rows == 1 and from == '-'
local again, condemned = settle(rows, failures)
add_to_total('released', again + condemned)

if #page == PAGE then
  -- The lease stays, revoked, so that whoever comes next finishes the job if we die here.
  if lease then
    redis.call('HSET', leases, consumer, cjson.encode({token = '', renewed = lease.renewed, expires = 0}))
  end
  return {again + condemned, '(' .. page[PAGE][1], 0}
end
redis.call('HDEL', leases, consumer)
return done(again + condemned, 0)
