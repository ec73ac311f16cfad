-- An owner's index is a sorted set of thread ids, each scored by its last write in ms. An entry that was added ahead of
-- its thread is pending: its score is the time at which it was added, plus a fraction.
--
-- KEYS[1]: the index

-- @include lib/primary

local OWNED = KEYS[1]

local function clock()
  local time = redis.call("TIME")
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

local function score_text(score)
  return string.format("%.2f", score)
end

local function score_of(id)
  return tonumber(redis.call("ZSCORE", OWNED, id))
end

-- The index must outlive each of its threads, so its TTL only grows. 0 is for ever.
local function keep_for(ms, is_new)
  if ms == "0" then
    return redis.call("PERSIST", OWNED)
  end
  local left = redis.call("PTTL", OWNED)
  if is_new or (left >= 0 and left < tonumber(ms)) then
    redis.call("PEXPIRE", OWNED, ms)
  end
end

-- Redis enforces maxmemory only until a script's first write.
local function ignore_maxmemory()
  redis.call("ZREM", OWNED, "")
end
