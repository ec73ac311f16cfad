-- Converts the stub of an older format. Its object stays as it is. Works on a full server.
--
-- KEYS: see lib/thread
-- Reply: {"ok"} or {"stale"}

-- @include lib/thread

local expected_stamp, stub, updated, ttl = ARGV[1], ARGV[2], ARGV[3], ARGV[4]

if stamp_of() ~= expected_stamp then
  return { "stale" }
end
redis.call("HDEL", META, "summary")
redis.call("HSET", META, "format", FORMAT, "stub", stub, "updated", updated)
if ttl ~= "" then
  redis.call("HSET", META, "ttl", ttl)
end
share_expiry()
return { "ok" }
