-- Reads a page of an owner's index: the highest score first, and of equal scores the greatest id.
--
-- KEYS: see lib/owner-index
-- ARGV[1]: how many entries
-- ARGV[2], ARGV[3]: the score and id after which the page starts, which need not be an entry's; or "" and ""
--
-- Reply: the time in ms, the ids and scores, and 1 if the index can be corrected: the server takes the caller's writes

-- @include lib/owner-index

-- Lua's own comparison follows the server's locale, and a sorted set's does not.
local function is_less(a, b)
  for i = 1, math.min(#a, #b) do
    if string.byte(a, i) ~= string.byte(b, i) then
      return string.byte(a, i) < string.byte(b, i)
    end
  end
  return #a < #b
end

require_primary(OWNED)
local first = 0
if ARGV[2] ~= "" then
  -- Any number of entries may have the same score, so the place among them is found by halving.
  first = redis.call("ZCOUNT", OWNED, "(" .. ARGV[2], "+inf")
  local beyond = redis.call("ZCOUNT", OWNED, ARGV[2], "+inf")
  while first < beyond do
    local middle = math.floor((first + beyond) / 2)
    if is_less(redis.call("ZREVRANGE", OWNED, middle, middle)[1], ARGV[3]) then
      beyond = middle
    else
      first = middle + 1
    end
  end
end
local entries = redis.call("ZREVRANGE", OWNED, first, first + ARGV[1] - 1, "WITHSCORES")
return { clock(), entries, type(redis.pcall("ZREM", OWNED, "")) == "number" and 1 or 0 }
