-- Counts one partition's lines in a range, and finds the one at a position in it. Neither reads the lines before it.
--
-- KEYS[1], KEYS[2]: the partition's listing and its witness
-- from, to: the range, as ZRANGEBYLEX takes it
-- position: counted from 0, or -1 for none
--
-- Reply: {expired_to, lines in the range, the line or ""}; or a refusal

local from, to, position = ARGV[1], ARGV[2], tonumber(ARGV[3])

-- @include store/lib/opening

local count = redis.call("ZLEXCOUNT", LISTING, from, to)
if position < 0 or position >= count then
  return { expired_to, count, "" }
end
local from_end = redis.call("ZLEXCOUNT", LISTING, from, "+") - 1 - position
return { expired_to, count, redis.call("ZREVRANGE", LISTING, from_end, from_end)[1] }
