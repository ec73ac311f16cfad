-- Reads or sets a thread's migration status, which keeps it from being fetched from the old saver again. Works on a
-- full server.
--
-- KEYS: see lib/thread; then the migration status
-- ARGV[1]: "read"; "set" to set the migration status, unless it is "final"; "native" to note in meta that the old saver
--   never had the thread
-- ARGV[2]: the migration status to set
-- ARGV[3]: the caller's lock token, or ""
--
-- Reply: {"ok", the migration status or "", 1 if the thread is native}, or {"unlocked"} when the caller no longer holds
--   the lock

-- @include lib/thread

local MOVED = KEYS[6]

refuse_replica()
if not passes_lock(ARGV[3]) then
  return { "unlocked" }
end
if ARGV[1] ~= "read" then
  ignore_maxmemory()
end
if ARGV[1] == "set" then
  redis.call("SET", MOVED, redis.call("GET", MOVED) == "final" and "final" or ARGV[2])
elseif ARGV[1] == "native" and redis.call("EXISTS", META) == 1 then
  redis.call("HSET", META, "native", 1)
end
return { "ok", redis.call("GET", MOVED) or "", redis.call("HGET", META, "native") and 1 or 0 }
