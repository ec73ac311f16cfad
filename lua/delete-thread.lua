-- Deletes a thread, whole or not, if it is the one that the caller has looked at. Works on a full server.
-- A thread that has objects takes two calls. The first gives them up, and meta names them until they have been removed.
--
-- KEYS: see lib/thread; then its runs' events, and its other keys
-- Reply: {"ok", 1 if anything of it was there}; {"stale"} or {"unlocked"}

-- @include lib/objects

-- A call that arrives late leaves a newer thread of that id alone. Appends do not make it stale.
local expected_stamp, expected_owner = ARGV[1], ARGV[2]
local mark_ms = tonumber(ARGV[3]) -- For an erasure, how long writes are refused.
local lock_token = ARGV[4]
local removed_objects = cjson.decode(ARGV[5]) -- A set of ids; false until the caller has removed all that it can find.

local function life_of(stamp)
  return string.match(stamp, "^%S*")
end

if not passes_lock(lock_token) then
  return { "unlocked" }
end
local meta = redis.pcall("HMGET", META, "version", "owner", "erased", "busy", "followed")
local version, owner, erased, busy, followed = unpack(meta, 1, 5)
if erased and not mark_ms then
  return { "ok", 0 }
elseif not meta.err and not erased and redis.call("EXISTS", META) == 1 then
  if life_of(stamp_of(version)) ~= life_of(expected_stamp) or (version and (owner or "") ~= expected_owner) then
    return { "stale" }
  end
  local objects = give_up_objects()
  for _, object in ipairs(removed_objects and objects or {}) do
    if not removed_objects[object] then
      return { "stale" }
    end
  end
end
if not removed_objects then
  return { "stale" }
end

if busy then
  -- A run that is under way loses its lock, and so can write no more. Its worker and its watchers are woken.
  local holder = redis.pcall("HGET", RUNS, "holder")
  if holder and holder == redis.call("GET", LOCK) then
    redis.call("UNLINK", LOCK)
  end
  redis.pcall("PUBLISH", RUNS, "")
  redis.pcall("PUBLISH", KEYS[6], "")
end
if followed then
  redis.pcall("PUBLISH", META, "")
end
local found = redis.call("UNLINK", META, LOG, BLOCKS, RUNS, unpack(KEYS, 6))
-- This may be a repeat. Something to delete, so that a WAIT after it covers the first run too.
redis.call("HSET", META, "format", FORMAT, "erased", "1")
redis.call("PEXPIRE", META, decimal(mark_ms or 0))
return { "ok", found > 0 and not erased and 1 or 0 }
