-- Drops a thread's note of an object that has been removed. Works on a full server.
--
-- KEYS: see lib/thread

-- @include lib/objects

local object = ARGV[1]

redis.call("HDEL", META, SPARE .. object)
return { "ok" }
