-- Returns a page of the index, newest first.
--
-- KEYS: see lib/run-index

-- @include lib/primary

local BY_STATUS = KEYS[1]
local lowest, before, limit = ARGV[1], ARGV[2], ARGV[3]

require_primary(BY_STATUS)
return redis.call("ZREVRANGEBYLEX", BY_STATUS, "(" .. before, "[" .. lowest, "LIMIT", 0, limit)
