-- Gives up the stage and the hold of a seal or a replace that has failed. Both would run out by themselves.
--
-- KEYS: see lib/thread; then the stage

-- @include lib/thread

local STAGE, token = KEYS[6], ARGV[1]

if redis.call("HGET", META, "holder") == token then
  redis.call("HDEL", META, "hold", "holder")
end
if redis.call("HGET", STAGE, "token") == token then
  redis.call("UNLINK", STAGE)
end
return { "ok" }
