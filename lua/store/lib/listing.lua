-- The listing of one partition of the store and its witness, which are the first two keys of every store script.
-- src/store/layout.ts describes both.
--
-- Every script refuses a listing that it cannot read: with its format if that is too new, and with -1 if it is damaged.
-- A script that changes the listing ends with `commit`. Nothing empties the listing before that, because a key that is
-- deleted and written again in one script is lost while its slot moves.

local LISTING, WITNESS, FIRST_ITEM = KEYS[1], KEYS[2], 3
local FORMAT = "2"
local LASTING, LOST = "lasting", "lost "
local SWEEP_LIMIT = 250
local REPLY_BYTES = 256 * 1024
local DEADLINE_DIGITS = 14
local MARK_PERIOD_MS = 600000

local clock
-- Redis's time in ms, which stands still during the script. Reading an item that does not expire never asks for it.
local function now()
  clock = clock or redis.call("TIME")
  return clock[1] * 1000 + math.floor(clock[2] / 1000)
end

local header = redis.call("ZRANGEBYLEX", LISTING, "[h", "(i", "LIMIT", "0", "1")[1]
local format, stamp, lasting = string.match(header or "h2 0 0", "^h([12]) (%x+) (%d+)$")
if not stamp then
  local later = tonumber(string.match(header, "^h(%d+)"))
  return later and later > tonumber(FORMAT) and later or -1
end
lasting = tonumber(lasting)
local had_lasting = lasting > 0
local changed = false

local writes_allowed
-- Redis refuses writes after a failed snapshot, with too few replicas, and to a user who may only read. It enforces
-- maxmemory only until a script's first write, so after this empty one the script runs on a full server.
local function can_write()
  if writes_allowed == nil then
    writes_allowed = type(redis.pcall("ZREM", LISTING, "")) == "number"
  end
  return writes_allowed
end

local function names_loss(witness)
  return witness and string.sub(witness, 1, #LOST) == LOST
end

-- Whether the partition may hold items that its listing lacks.
local function is_lost(witness)
  if header or not witness then
    return names_loss(witness)
  end
  return (tonumber(witness) or math.huge) > now()
end

local function has_lines()
  return redis.call("ZLEXCOUNT", LISTING, "[i", "(j") > 0
end

local function deadline_member(deadline, line)
  return string.format("x%014.0f", deadline) .. line
end

local function count_line(line, change)
  changed = changed or change ~= 0
  if string.sub(line, -1) == "+" then
    lasting = lasting + change
  end
end

-- A deadline of 0 means that the item does not expire.
local function add_line(line, deadline)
  count_line(line, redis.call("ZADD", LISTING, "0", line))
  if deadline > 0 then
    redis.call("ZADD", LISTING, "0", deadline_member(deadline, line))
  end
end

local function remove_line(line, deadline)
  count_line(line, -redis.call("ZREM", LISTING, line))
  if deadline > 0 then
    redis.call("ZREM", LISTING, deadline_member(deadline, line))
  end
end

local function expired_members()
  if not header then
    return {}
  end
  return redis.call("ZRANGEBYLEX", LISTING, "[x", "(" .. deadline_member(now(), ""), "LIMIT", "0", SWEEP_LIMIT)
end

-- Redis removes an expired item's key by itself. This removes its line.
local function sweep(expired)
  for _, member in ipairs(expired) do
    redis.call("ZREM", LISTING, member, string.sub(member, DEADLINE_DIGITS + 2))
    changed = true
  end
end

-- Lets the listing live exactly as long as the last of its items, and has the witness say how long that is. One that
-- deletes have emptied keeps its header and marks for a while, or a put that comes again would bring its item back.
local function settle()
  local witness = redis.call("GET", WITNESS)
  if is_lost(witness) then
    -- Until it is repaired, this listing has no TTL, and so is safe from the eviction that took the last one.
    if not header then
      redis.call("SET", WITNESS, LOST .. stamp)
    end
    return
  end
  if lasting > 0 then
    if witness ~= LASTING or not had_lasting then
      redis.call("PERSIST", LISTING)
      redis.call("SET", WITNESS, LASTING)
    end
    return
  end
  local last = redis.call("ZREVRANGEBYLEX", LISTING, "(y", "[x", "LIMIT", "0", "1")[1]
  if last and has_lines() then
    local deadline = string.format("%.0f", string.sub(last, 2, DEADLINE_DIGITS + 1))
    redis.call("SET", WITNESS, deadline)
    redis.call("PEXPIREAT", LISTING, deadline)
  else
    redis.call("ZREMRANGEBYLEX", LISTING, "[x", "(y")
    redis.call("PEXPIRE", LISTING, MARK_PERIOD_MS)
    redis.call("UNLINK", WITNESS)
  end
end

-- `new_mark` replaces `old_mark` on the way, which saves a write two commands.
local function commit(new_mark, old_mark)
  if not changed then
    return
  end
  clock = clock or redis.call("TIME")
  stamp = string.sub(redis.sha1hex(stamp .. clock[1] .. clock[2]), 1, 16)
  local new_header = string.format("h%s %s %d", format, stamp, lasting)
  redis.call("ZADD", LISTING, "0", new_header, "0", new_mark or new_header)
  if header then
    redis.call("ZREM", LISTING, header, old_mark or "")
  end
  settle()
end
