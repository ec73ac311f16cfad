-- Puts a stub in the place of a thread's log, if the object has all of that log. The stub keeps the time that the
-- thread has left. Works on a full server.
--
-- KEYS: see lib/thread; then the stage
-- Reply: {"ok"}, or {"stale"} when the thread has changed or is gone, or the object has been given up

-- @include lib/objects
-- @include lib/stage

local expected_version, object, expected_note, stub = ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local expected_runs = ARGV[5]
local LEFT_OUT = { version = true, sealed = true, returned = true, hold = true, holder = true }
LEFT_OUT[SPARE .. object] = true

ignore_maxmemory()
if stub_object() == object then
  -- This is a repeat. A write, so that a WAIT after it covers the first run too.
  redis.call("HSET", META, "stub", stub)
  return { "ok" }
end
local version, note, busy, runs = unpack(redis.call("HMGET", META, "version", SPARE .. object, "busy", "runs"))
if version ~= expected_version or note ~= expected_note or busy or (runs or "") ~= expected_runs then
  return { "stale" }
end

redis.call("UNLINK", STAGE)
redis.call("HSET", STAGE, "stub", stub)
rebuild_meta(function(name)
  return not LEFT_OUT[name]
end)
redis.call("UNLINK", LOG, BLOCKS)

-- The latest run stays, so that looking it up brings nothing back.
local latest = string.match(expected_runs, "^%d+")
local run = latest and redis.call("HGET", RUNS, "run:" .. latest)
if run then
  local failure = redis.call("HGET", RUNS, "error:" .. latest)
  redis.call("UNLINK", RUNS)
  redis.call("HSET", RUNS, "run:" .. latest, run, "id:" .. cjson.decode(run).id, latest)
  if failure then
    redis.call("HSET", RUNS, "error:" .. latest, failure)
  end
  share_expiry()
end
return { "ok" }
