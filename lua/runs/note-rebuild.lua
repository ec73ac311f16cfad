-- Notes that a rebuild of the index goes on, so that no other worker begins one, or that it is complete.
--
-- KEYS: see lib/run-index

-- @include runs/lib/run-index

local lease_ms = tonumber(ARGV[1]) -- Nothing, when it is complete.

if redis.call("HGET", ENTRIES, "") then
  redis.call("HSET", ENTRIES, "", lease_ms and string.format("%.0f", clock() + lease_ms) or "complete")
end
return 1
