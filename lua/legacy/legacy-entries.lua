-- Returns entries of one stream, in order.
--
-- KEYS, reply: see lib/legacy. The page is the entries, 1 if more may follow, and the id of the last.

-- @include lib/legacy

local stream, last_seen, last_wanted = KEYS[FIRST_STREAM + ARGV[1]], ARGV[2], ARGV[3]

local function fetch(last, count)
  return redis.call("XRANGE", stream, "(" .. (last and last[1] or last_seen), last_wanted, "COUNT", count)
end

local function bytes_of(row)
  return row[2][2]
end

local rows, has_more = collect(fetch, bytes_of)
local entries = {}
for i, row in ipairs(rows) do
  entries[i] = bytes_of(row)
end
return page(entries, has_more, #rows > 0 and rows[#rows][1] or "")
