-- The index of runs is a hint, in a slot of its own. The member "" of each key shows that the key has not been lost.
--
-- KEYS[1]: a sorted set of "<status> <owner's tag, or *> <when it changed> <thread id>", in the order of their text
-- KEYS[2]: a hash from each thread's id to its "<status> <owner's tag, or *> <when it changed>"
-- KEYS[3]: a sorted set of the threads that a worker must look at, scored by when

local BY_STATUS, ENTRIES, DUE = KEYS[1], KEYS[2], KEYS[3]

local function clock()
  local time = redis.call("TIME")
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

local function look_in(ms, id)
  redis.call("ZADD", DUE, string.format("%.0f", clock() + ms), id)
end

local function entry_of(id)
  return string.match(redis.call("HGET", ENTRIES, id) or "", "^(%S+) (%S+) (%d+)$")
end
