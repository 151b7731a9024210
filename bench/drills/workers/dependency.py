"""What the workers call for each entry. It lives in Redis, fails as it is told, and logs each call."""

import os

# The hash `dependency` says how it fails: see bench/drills/drills.py.
_CALL = """
local clock = redis.call('TIME')
local function setting(name) return redis.call('HGET', 'dependency', name) end
local outcome = ARGV[3]
if outcome == 'accepted' then
  if tonumber(setting('down_until') or 0) > clock[1] + clock[2] / 1e6 then
    outcome = 'down'
  elseif setting('broken_pod') == ARGV[2] then
    outcome = 'broken'
  elseif setting('rate') and redis.call('HINCRBY', 'seconds', clock[1], 1) > tonumber(setting('rate')) then
    outcome = 'throttled'
  elseif redis.call('SISMEMBER', 'poison', ARGV[1]) == 1 then
    outcome = 'crashed'
  end
end
redis.call('RPUSH', 'calls', string.format('%d.%06d %s %s %s', clock[1], clock[2], ARGV[1], ARGV[2], outcome))
return outcome
"""
SECONDS = float(os.environ["WORK_SECONDS"])


def _call(redis, fields, outcome):
    return redis.eval(_CALL, 0, fields[b"n"], os.environ["POD_UID"], outcome)


def begin(redis, fields):
    """With an async client, await the result."""
    return _call(redis, fields, "accepted")


def finish(redis, fields):
    return _call(redis, fields, "done")


def check(outcome):
    if outcome == b"crashed":
        os._exit(1)
    if outcome == b"down":
        raise ConnectionError("The database refuses connections")
    if outcome == b"broken":
        raise RuntimeError("The process pool is not usable any more")
