-- Puts and deletes items of one partition, together with their lines.
--
-- KEYS[1], KEYS[2]: the partition's listing and its witness
-- KEYS[3..]: an item for each change; no item comes twice
-- writer, number: who calls, and the number of this call. One that is not above the writer's mark has run, or
--   was given up.
-- frees: "1" when every change is a delete
-- ARGV[4..]: nine for each change:
--   its kind: "put" keeps an existing item's time of creation, "replace" does not, "add" leaves the item, or "delete"
--   the line before the time of creation; for a delete, a line to remove even if its item is gone, or ""
--   the time of creation, the line after it, the time of the update, the TTL in ms or 0, the ms left of it,
--   the value, and the vectors or ""
--
-- Reply: for each change, 1 if the item is now as it asked and 0 if not; or a refusal

local writer, number, frees = ARGV[1], ARGV[2], ARGV[3] == "1"

-- @include store/lib/listing

local FIELDS = 9
local CREATED_DIGITS = 16

local function marks_of(period)
  return string.format("w%08d", period)
end

local function mark_in(period)
  local start = marks_of(period) .. writer
  return redis.call("ZRANGEBYLEX", LISTING, "[" .. start, "(" .. start .. "~", "LIMIT", "0", "1")[1]
end

local period = math.floor(now() / MARK_PERIOD_MS)
local current_mark = mark_in(period)
local mark = current_mark or mark_in(period - 1)
local is_repeat = mark and tonumber(string.match(mark, " (%d+)$")) >= tonumber(number)

-- A key of the wrong type fails the script here, before anything is written.
local stored = {}
for i = FIRST_ITEM, #KEYS do
  stored[i] = redis.call("HMGET", KEYS[i], "line", "deadline")
end

-- Only a put with a TTL adds to what must be swept, so other writes take a turn at it only now and then.
local sweeps = clock[2] % 8 == 0

local function put(key, at, old_line)
  local kind, before, created, after, updated, ttl, left, value, vectors = unpack(ARGV, at, at + FIELDS - 1)
  if old_line and kind == "put" then
    created = string.sub(old_line, #before + 1, #before + CREATED_DIGITS)
  end
  local line = before .. created .. after
  local deadline = ttl == "0" and 0 or now() + left
  redis.call("HSET", key, "value", value, "line", line, "updated", updated)
  if vectors ~= "" then
    redis.call("HSET", key, "vectors", vectors)
  elseif old_line then
    redis.call("HDEL", key, "vectors")
  end
  if deadline > 0 then
    local expires = string.format("%.0f", deadline)
    redis.call("HSET", key, "ttl", ttl, "deadline", expires)
    redis.call("PEXPIREAT", key, expires)
    sweeps = true
  elseif old_line and string.sub(old_line, -1) == "-" then
    redis.call("HDEL", key, "ttl", "deadline")
    redis.call("PERSIST", key)
  end
  add_line(line, deadline)
end

local function apply(key, at, old_line, old_deadline)
  local kind = ARGV[at]
  if kind == "add" and old_line then
    return 0
  end
  if kind ~= "delete" then
    put(key, at, old_line)
  elseif old_line then
    redis.call("UNLINK", key)
  elseif ARGV[at + 1] ~= "" then
    remove_line(ARGV[at + 1], 0)
  end
  if old_line then
    remove_line(old_line, tonumber(old_deadline) or 0)
  end
  return 1
end

local function applied_earlier(at, line)
  local after = ARGV[at + 3]
  return (ARGV[at] ~= "add" or (line and string.sub(line, -#after) == after)) and 1 or 0
end

if is_repeat or frees then
  can_write()
elseif ARGV[4] ~= "put" then
  -- This changes nothing, but a full server refuses it, as it does the first command of a put.
  redis.call("ZADD", LISTING, "XX", "0", "")
end
-- A repeat commits too, because `WAIT` covers only what its own connection has written.
changed = true
-- A release that knows only format 1 would not keep the witness true, so it must not write here again.
format = FORMAT

local reply = {}
for i = FIRST_ITEM, #KEYS do
  local at = 4 + (i - FIRST_ITEM) * FIELDS
  reply[#reply + 1] = is_repeat and applied_earlier(at, stored[i][1]) or apply(KEYS[i], at, stored[i][1], stored[i][2])
end

if sweeps then
  sweep(expired_members())
end
if is_repeat then
  commit()
  return reply
end
if not current_mark then
  redis.call("ZREMRANGEBYLEX", LISTING, "[w", "(" .. marks_of(period - 1))
end
commit(marks_of(period) .. writer .. " " .. number, mark)
return reply
