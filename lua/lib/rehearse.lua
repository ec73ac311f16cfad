-- Redis undoes nothing when an ACL refuses a command midway. So a script that swaps a thread's blocks first tries the
-- commands that it will need on a key that never exists. A full server refuses the first, as it would a real write.
local function rehearse(nothing)
  redis.call("SET", nothing, "", "XX")
  redis.call("HKEYS", nothing)
  redis.call("PTTL", nothing)
  redis.call("PERSIST", nothing)
  redis.call("PEXPIRE", nothing, 1)
  redis.call("PEXPIREAT", nothing, 1)
  redis.call("UNLINK", nothing)
  redis.call("TIME")
end
