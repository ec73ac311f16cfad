-- Has appends and a deletion wake the thread's followers for some time. A refusal of the write is no failure: the
-- caller then looks for itself. A meta with no version is left alone, since its stamp would change.
--
-- KEYS: see lib/thread
-- Reply: 1 if followers will be woken, else 0

-- @include lib/thread

local ms = tonumber(ARGV[1])

refuse_replica()
if not redis.call("HGET", META, "version") then
  return 0
end
return type(redis.pcall("HSET", META, "followed", decimal(now() + ms))) == "number" and 1 or 0
