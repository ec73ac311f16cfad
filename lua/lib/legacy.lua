-- What the scripts that page through a thread of format 1 or 2 share. They only read.
--
-- KEYS: the thread's meta, its index, its archive, and its streams in order
-- Reply: meta's `state` and `head` or "", how many of the other keys exist, the size of the index, and then the page

local META, INDEX, ARCHIVE, FIRST_STREAM = KEYS[1], KEYS[2], KEYS[3], 4
local BUDGET = 448 * 1024

local function page(...)
  local state, head = unpack(redis.call("HMGET", META, "state", "head"))
  return { state or "", head or "", redis.call("EXISTS", unpack(KEYS, 2)), redis.call("ZCARD", INDEX), ... }
end

-- Collects rows until the budget is used, or one row if it is larger. `fetch(last, count)` gives the rows that follow
-- the row `last`. A row's size is known only once it is fetched, so steps grow only while rows are small.
local function collect(fetch, bytes_of)
  local rows, room, step = {}, BUDGET, 1
  while #rows < 1000 do
    local found, room_before = fetch(rows[#rows], step), room
    for _, row in ipairs(found) do
      room = room - #bytes_of(row)
      if room < 0 and #rows > 0 then
        return rows, 1
      end
      rows[#rows + 1] = row
    end
    if #found < step then
      return rows, 0
    end
    step = room_before - room > step * 16 * 1024 and 1 or math.min(2 * step, 16)
  end
  return rows, 1
end
