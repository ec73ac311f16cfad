-- Replaces a thread's owner and info, if they are as the caller expects. An offloaded thread stays so.
--
-- KEYS: see lib/thread
-- Reply: {"ok"} or {"stale"}

-- @include lib/thread

local expected_owner, expected_info, next_owner, next_info = ARGV[1], ARGV[2], ARGV[3], ARGV[4] -- "" for none

local format, erased, owner, info = unpack(redis.call("HMGET", META, "format", "erased", "owner", "info"))
if format ~= FORMAT or erased or (owner or "") ~= expected_owner or (info or "") ~= expected_info then
  return { "stale" }
end

redis.call("HSET", META, "owner", next_owner, "info", next_info)
if next_owner == "" then
  redis.call("HDEL", META, "owner")
end
if next_info == "" then
  redis.call("HDEL", META, "info")
end
return { "ok" }
