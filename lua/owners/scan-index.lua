-- Reads part of an owner's index, in no order. A whole scan meets every entry that stays, however it moves meanwhile.
--
-- KEYS: see lib/owner-index
-- Reply: the time in ms, the next cursor, and the ids and scores

-- @include lib/owner-index

local cursor, count = ARGV[1], ARGV[2]

require_primary(OWNED)
local next_cursor, entries = unpack(redis.call("ZSCAN", OWNED, cursor, "COUNT", count))
return { clock(), next_cursor, entries }
