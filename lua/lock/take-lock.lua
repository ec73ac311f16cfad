-- Takes a thread's lock, or stands in line for it.
--
-- KEYS: see lib/thread; then the line and its times
-- Reply: {"ok", the thread's version, its owner}, or {"wait", in how many ms to ask again if nobody wakes the caller}

-- @include lib/line

local token, lease_ms = ARGV[1], tonumber(ARGV[2])
local leaving_token = ARGV[3] -- A holder in the caller's process that has finished, and whose release is on its way.
local least_pause_ms = tonumber(ARGV[4])
-- Those far back ask rarely, so that a long line costs little more than a short one.
local PAUSE_MS_PER_PLACE = 20
-- A caller with a long lease expects long stalls, and keeps its place through them.
local patience_ms = math.max(2000, math.floor(lease_ms / 5))

local holder = redis.call("GET", LOCK)
local is_free = not holder or holder == leaving_token or not is_leased(LOCK)
local first = first_in_line()
if holder == token or (is_free and (first or token) == token) then
  redis.call("SET", LOCK, token, "PX", decimal(lease_ms + GRACE_MS))
  if first == token then
    leave_line(token)
  end
  -- A meta that cannot be read must not keep anybody from locking the thread to delete it.
  local meta = redis.pcall("HMGET", META, "version", "owner")
  return { "ok", meta[1] or (redis.call("EXISTS", META) == 1 and "other" or ""), meta[2] or "" }
end

local last_ticket = redis.call("ZREVRANGE", LINE, 0, 0, "WITHSCORES")[2] or 0
redis.call("ZADD", LINE, "NX", last_ticket + 1, token)
local place = redis.call("ZCOUNT", LINE, "-inf", redis.call("ZSCORE", LINE, token))
local pause_ms = least_pause_ms + PAUSE_MS_PER_PLACE * place
redis.call("HSET", DUE, token, decimal(now() + pause_ms + patience_ms))
local kept_ms = decimal(math.max(pause_ms + patience_ms, redis.call("PTTL", LINE)))
redis.call("PEXPIRE", LINE, kept_ms)
redis.call("PEXPIRE", DUE, kept_ms)
return { "wait", pause_ms }
