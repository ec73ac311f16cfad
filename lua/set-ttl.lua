-- Sets a thread's own TTL, and starts it anew. An offloaded thread stays so. Works on a full server.
--
-- KEYS: see lib/thread; then its runs' events
-- Reply: {"ok", its owner or ""}, or {"stale"} when there is no such thread in this format

-- @include lib/thread

local ttl = ARGV[1] -- In ms; 0 for none; "" to follow the default again.
local default_ttl = ARGV[2]

ignore_maxmemory()
local format, erased, owner = unpack(redis.call("HMGET", META, "format", "erased", "owner"))
if format ~= FORMAT or erased then
  return { "stale" }
end
if ttl == "" then
  redis.call("HDEL", META, "ttl")
else
  redis.call("HSET", META, "ttl", ttl)
end
local ms = tonumber(ttl) or tonumber(default_ttl)
renew(redis.call, ms, ms == 0)
local events_left = redis.call("PTTL", KEYS[6])
if ms > 0 and (events_left == -1 or events_left > ms) then
  redis.call("PEXPIRE", KEYS[6], decimal(ms))
end
return { "ok", owner or "" }
