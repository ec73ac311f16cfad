-- Adds one event, if the thread is at the version that the caller expects.
--
-- KEYS: see lib/thread
-- Reply: the time; or {"stale"}, {"unlocked"}, or {"held"} while a replace is catching up

-- @include lib/thread

local expected_version, expected_owner = ARGV[1], ARGV[2] -- "" for a new thread, and for one that is nobody's
local next_version, next_owner, number, event = ARGV[3], ARGV[4], ARGV[5], ARGV[6]
local default_ttl, lock_token = ARGV[7], ARGV[8]

local format, version, sealed, owner, ttl, expires, hold, runs, followed, mark, unwritten = unpack(redis.call(
  "HMGET", META, "format", "version", "sealed", "owner", "ttl", "expires", "hold", "runs", "followed",
  "mark", "unwritten"
))

local is_expected
if expected_version == "" then
  is_expected = redis.call("EXISTS", META, LOG, BLOCKS) == 0
else
  is_expected = format == FORMAT and version == expected_version and has_keys(number - 1, sealed)
end
if not is_expected or (owner or "") ~= expected_owner then
  if version then
    -- This may be a repeat. The write changes nothing, and makes a WAIT after it cover the first run too.
    ignore_maxmemory()
    redis.call("HSET", META, "version", version)
  end
  return { "stale" }
elseif not passes_lock(lock_token) then
  return { "unlocked" }
end

local time = now()
if hold and time < (tonumber(hold) or 0) then
  return { "held" }
end

redis.call("XADD", LOG, number, "e", event)
redis.call("HSET", META, "version", next_version, "updated", time)
if not format then
  redis.call("HSET", META, "format", FORMAT)
end
if next_owner ~= expected_owner then
  redis.call("HSET", META, "owner", next_owner)
end
-- A run's rollback removes what follows the mark, and must not take another's write with it.
if mark and lock_token ~= redis.call("HGET", RUNS, "holder") then
  local edition = parse_version(next_version)
  redis.call("HSET", META, unwritten and "mark" or "overtaken", edition .. " " .. number)
elseif unwritten then
  redis.call("HDEL", META, "unwritten")
end
renew(redis.call, tonumber(ttl) or tonumber(default_ttl), expires, time, not runs)
-- See follow.lua.
if followed and time < (tonumber(followed) or 0) then
  redis.pcall("PUBLISH", META, "")
elseif followed then
  redis.call("HDEL", META, "followed")
end
return time
