-- Makes sure that an object can never become the thread, so that it may be removed. Works on a full server.
--
-- KEYS: see lib/thread
-- Reply: {"ok"}, or {"stale"} when it holds the thread, or has done so since the caller looked

-- @include lib/objects

local object, expected_note = ARGV[1], ARGV[2]

ignore_maxmemory()
local note = redis.call("HGET", META, SPARE .. object)
if stub_object() == object or (note and note ~= expected_note and note ~= GIVEN_UP) then
  return { "stale" }
elseif note then
  redis.call("HSET", META, SPARE .. object, GIVEN_UP)
end
return { "ok" }
