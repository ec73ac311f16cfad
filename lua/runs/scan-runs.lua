-- Returns a page of the fields of a thread's runs. It needs no write.
--
-- KEYS: see lib/thread
-- Reply: as HSCAN

-- @include lib/thread

local cursor, count = ARGV[1], ARGV[2]

refuse_replica()
return redis.call("HSCAN", RUNS, cursor, "COUNT", count)
