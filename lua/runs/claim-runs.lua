-- Gives one worker the threads that are due. If it dies, they fall due again.
--
-- KEYS: see lib/run-index
-- Reply: {1 if the caller is to rebuild the index, the claim, pairs of a thread's id and when its entry changed}

-- @include runs/lib/run-index

local lease_ms, limit = tonumber(ARGV[1]), ARGV[2]

local time = clock()
local rebuilt = redis.call("HGET", ENTRIES, "")
local is_whole = rebuilt and redis.call("ZSCORE", BY_STATUS, "") and redis.call("ZSCORE", DUE, "")
local rebuilds = not is_whole or (tonumber(rebuilt) or math.huge) < time
if rebuilds then
  redis.call("HSET", ENTRIES, "", string.format("%.0f", time + lease_ms))
  redis.call("ZADD", BY_STATUS, 0, "")
  redis.call("ZADD", DUE, "+inf", "")
end

-- The half tells a claim from any time that another script sets.
local claim, due = string.format("%.1f", time + lease_ms + 0.5), {}
for _, id in ipairs(redis.call("ZRANGEBYSCORE", DUE, "-inf", string.format("%.0f", time), "LIMIT", 0, limit)) do
  redis.call("ZADD", DUE, claim, id)
  due[#due + 1] = { id, select(3, entry_of(id)) or "0" }
end
return { rebuilds and 1 or 0, claim, due }
