-- Returns a slice of one field of the archive.
--
-- KEYS, reply: see lib/legacy. The page is the slice, and the length of the whole field.

-- @include lib/legacy

local name, offset = ARGV[1], tonumber(ARGV[2])

-- Lua copies the whole field for each slice of it, so a huge one is cut no finer than this.
local MAX_SLICES = 32

local value = redis.call("HGET", ARCHIVE, name) or ""
return page(string.sub(value, offset + 1, offset + math.max(BUDGET, math.ceil(#value / MAX_SLICES))), #value)
