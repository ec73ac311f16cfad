-- Stores some requests and errors of a thread's runs anew. One that has gone since the caller read it stays gone.
--
-- KEYS: see lib/thread
-- Reply: {"ok"}, or {"running"} while a run is under way

-- @include lib/thread

if redis.call("HGET", META, "mark") then
  return { "running" }
end
for i = 1, #ARGV, 3 do
  local name, old_digest, value = ARGV[i], ARGV[i + 1], ARGV[i + 2]
  local old = redis.call("HGET", RUNS, name)
  if old and redis.sha1hex(old) == old_digest then
    redis.call("HSET", RUNS, name, value)
  end
end
return { "ok" }
