-- Returns members of the index, in order.
--
-- KEYS, reply: see lib/legacy. The page is the members, and 1 if more may follow.

-- @include lib/legacy

local last_seen = ARGV[1] -- "" at the start

local function fetch(last, count)
  local after = last or last_seen
  return redis.call("ZRANGEBYLEX", INDEX, after == "" and "-" or "(" .. after, "+", "LIMIT", 0, count)
end

return page(collect(fetch, function(member)
  return member
end))
