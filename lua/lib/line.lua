-- Those who wait for a lock stand in a line: a sorted set of their tokens, in the order in which they first asked. A
-- hash has the time by which each will ask again. One that does not has probably crashed, and loses its place.

-- @include lib/thread
-- @include lib/lease

local LINE, DUE = KEYS[6], KEYS[7]

local function leave_line(token)
  redis.call("ZREM", LINE, token)
  redis.call("HDEL", DUE, token)
end

local function first_in_line()
  while true do
    local first = redis.call("ZREVRANGE", LINE, -1, -1)[1]
    if not first or now() < (tonumber(redis.call("HGET", DUE, first)) or 0) then
      return first
    end
    leave_line(first)
  end
end
