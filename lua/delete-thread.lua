-- Deletes a thread, whole or not, if it is the one that the caller has looked at. Works on a full server.
--
-- KEYS: see lib/thread; then the thread's other keys
-- Reply: {"ok", 1 if anything of it was there}; {"stale"} or {"unlocked"}

-- @include lib/thread

-- A call that arrives late leaves a newer thread of that id alone. Appends do not make it stale.
local expected_stamp, expected_owner = ARGV[1], ARGV[2]
local mark_ms = tonumber(ARGV[3]) -- For an erasure, how long writes are refused.
local lock_token = ARGV[4]

local function life_of(stamp)
  return string.match(stamp, "^%S*")
end

if not passes_lock(lock_token) then
  return { "unlocked" }
end
local meta = redis.pcall("HMGET", META, "version", "owner", "erased")
local version, owner, erased = meta[1], meta[2], meta[3]
if erased and not mark_ms then
  return { "ok", 0 }
elseif not meta.err and not erased and redis.call("EXISTS", META) == 1 then
  if life_of(stamp_of(version)) ~= life_of(expected_stamp) or (version and (owner or "") ~= expected_owner) then
    return { "stale" }
  end
end

local found = redis.call("UNLINK", META, LOG, BLOCKS, unpack(KEYS, 5))
-- This may be a repeat. Something to delete, so that a WAIT after it covers the first run too.
redis.call("HSET", META, "format", FORMAT, "erased", "1")
redis.call("PEXPIRE", META, decimal(mark_ms or 0))
return { "ok", found > 0 and not erased and 1 or 0 }
