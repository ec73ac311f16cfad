-- Notes the object that a thread is about to be written to. Only an object that meta notes can become the thread, so
-- whoever gives the note up may remove the object. Works on a full server.
--
-- KEYS: see lib/thread
-- Reply: {"ok"}; {"stale"}; or {"in use"} for a thread that has an unfinished run, or is not idle

-- @include lib/objects
-- @include lib/lease

local expected_version, object, note = ARGV[1], ARGV[2], ARGV[3]
local idle_ms = tonumber(ARGV[4]) -- For how long the thread must have been left alone, if that matters.

local version, updated, returned, busy = unpack(redis.call("HMGET", META, "version", "updated", "returned", "busy"))
local last_use = math.max(tonumber(updated) or 0, tonumber(returned) or 0)
if busy or (idle_ms and (now() - last_use < idle_ms or is_leased(LOCK))) then
  return { "in use" }
elseif version ~= expected_version then
  return { "stale" }
end
ignore_maxmemory()
redis.call("HSET", META, SPARE .. object, note)
return { "ok" }
