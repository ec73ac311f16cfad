-- Adds one event, if the thread is at the version that the caller expects.
--
-- KEYS: see lib/thread. A caller that knows of no owner, TTL or lock leaves out the last two keys and four arguments.
-- Reply: the time; or {"stale"}, {"unlocked"}, {"held"} while a replace is catching up, or {"bare"} when what the
--   caller left out is needed after all

-- @include lib/thread

local expected_version, next_version, number, event = ARGV[1], ARGV[2], ARGV[3], ARGV[4] -- "" for a new thread
local expected_owner, next_owner, default_ttl, lock_token = ARGV[5] or "", ARGV[6] or "", ARGV[7], ARGV[8]

local format, version, sealed, owner, expires, hold, followed, mark = unpack(
  redis.call("HMGET", META, "format", "version", "sealed", "owner", "expires", "hold", "followed", "mark")
)

local is_expected
if expected_version == "" then
  is_expected = redis.call("EXISTS", META, LOG, BLOCKS) == 0
elseif format == FORMAT and version == expected_version then
  is_expected = has_keys(version, sealed)
end
if not is_expected or (owner or "") ~= expected_owner then
  if version then
    -- This may be a repeat. The write changes nothing, and makes a WAIT after it cover the first run too.
    ignore_maxmemory()
    redis.call("HSET", META, "version", version)
  end
  return { "stale" }
elseif lock_token then
  if not passes_lock(lock_token) then
    return { "unlocked" }
  end
elseif expires or mark then
  return { "bare" }
end

local time = now()
if hold and time < (tonumber(hold) or 0) then
  return { "held" }
end

-- Redis undoes nothing when an ACL refuses a command midway. A field can be put back, and a stream's last id cannot.
redis.call("HSET", META, "version", next_version, "updated", time)
local added = redis.pcall("XADD", LOG, number, "e", event)
if type(added) == "table" then
  if version then
    redis.call("HSET", META, "version", version)
  else
    redis.call("HDEL", META, "version", "updated")
  end
  return added
end
if not format then
  redis.call("HSET", META, "format", FORMAT)
end
if next_owner ~= expected_owner then
  redis.call("HSET", META, "owner", next_owner)
end
if default_ttl then
  local ttl, runs, unwritten = unpack(redis.call("HMGET", META, "ttl", "runs", "unwritten"))
  -- A run's rollback removes what follows the mark, and must not take another's write with it.
  if mark and lock_token ~= redis.call("HGET", RUNS, "holder") then
    local edition = parse_version(next_version)
    redis.call("HSET", META, unwritten and "mark" or "overtaken", edition .. " " .. number)
  elseif unwritten then
    redis.call("HDEL", META, "unwritten")
  end
  renew(redis.call, tonumber(ttl) or tonumber(default_ttl), expires, time, not runs)
end
-- See follow.lua.
if followed and time < (tonumber(followed) or 0) then
  redis.pcall("PUBLISH", META, "")
elseif followed then
  redis.call("HDEL", META, "followed")
end
return time
