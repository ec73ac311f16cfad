-- Drops the events of a thread's runs, and stores some of their requests and errors anew. One that has gone since the
-- caller read it stays gone. Works on a full server.
--
-- KEYS: see lib/run
-- Reply: {"ok"}, or {"running"} while a run is under way

-- @include lib/thread

local EVENTS = KEYS[6]

if redis.call("HGET", META, "mark") then
  return { "running" }
end
redis.call("UNLINK", EVENTS)
for i = 1, #ARGV, 3 do
  local name, old_digest, value = ARGV[i], ARGV[i + 1], ARGV[i + 2]
  local old = redis.call("HGET", RUNS, name)
  if old and redis.sha1hex(old) == old_digest then
    redis.call("HSET", RUNS, name, value)
  end
end
return { "ok" }
