-- Adds a pending entry to an owner's index, before the thread becomes the owner's.
--
-- KEYS: the index, the owner's erasure token
-- ARGV[1]: the thread's id
-- ARGV[2]: the erasure token as of when the caller's run began, "" if there was none; or "any"
-- ARGV[3]: how long the index must live, in ms; 0 is for ever
-- ARGV[4]: entries older than this many ms may be of threads that are gone
-- ARGV[5]: a random number from 0 to 1, which picks a few of those
-- ARGV[6]: the fraction of the entry's score
--
-- Reply: {"ok", the entry's score, the ids and scores picked}, or {"erased"} when the owner has been erased since

-- @include lib/owner-index

local PICKED = 4

require_primary(OWNED)
local token = redis.call("GET", KEYS[2])
if token and ARGV[2] ~= "any" and ARGV[2] ~= token then
  return { "erased" }
end

local time, is_new = clock(), redis.call("EXISTS", OWNED) == 0
-- The score always changes, so that nobody who looked at the entry before can remove it now.
local score = score_text(math.max(time, math.floor(score_of(ARGV[1]) or 0) + 1) + ARGV[6])
redis.call("ZADD", OWNED, score, ARGV[1])
keep_for(ARGV[3], is_new)

local old = redis.call("ZCOUNT", OWNED, "-inf", score_text(time - ARGV[4]))
local count = math.min(old, PICKED)
local first = redis.call("ZCARD", OWNED) - old + math.floor(ARGV[5] * (old - count + 1))
return { "ok", score, count > 0 and redis.call("ZREVRANGE", OWNED, first, first + count - 1, "WITHSCORES") or {} }
