-- What every script about one thread starts from. docs/design.md describes the keys, and the fields of meta.
--
-- A refusal is a reply that starts with one of these:
--   "stale"     the thread is not as the caller expects, which must read it again
--   "torn"      one of the thread's keys is gone
--   "erased"    meta holds only the mark of an erasure
--   "unlocked"  the caller no longer holds the lock

local META, LOG, BLOCKS, LOCK, RUNS = KEYS[1], KEYS[2], KEYS[3], KEYS[4], KEYS[5]
local FORMAT = "3"

local function now()
  local time = redis.call("TIME")
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

local function decimal(number)
  return string.format("%.0f", number)
end

-- Redis enforces maxmemory only until a script's first write. A script that frees memory starts with this one.
local function ignore_maxmemory()
  redis.call("HDEL", META, "")
end

-- Fails the script with READONLY on a replica, whose data may be out of date. The write changes nothing, and any other
-- refusal of it is ignored, so reads go on when the server takes no writes or the user may only read.
local function refuse_replica()
  local reply = redis.pcall("HDEL", META, "")
  if type(reply) == "table" and string.find(reply.err or "", "READONLY", 1, true) then
    ignore_maxmemory()
  end
end

-- A call with no token is not bound by the lock.
local function passes_lock(token)
  return token == "" or redis.call("GET", LOCK) == token
end

-- A version's life and edition, its number of events, its digest and its bytes.
local function parse_version(version)
  local edition, events, digest, bytes = string.match(version, "^(%S+ %S+) (%d+) (%d+) (%d+) ")
  return edition, tonumber(events) or 0, tonumber(digest), tonumber(bytes) or 0
end

-- How many events, and how many of their bytes, are in blocks.
local function parse_sealed(sealed)
  local events, bytes = string.match(sealed or "", "^%d+ (%d+) (%d+) ")
  return tonumber(events) or 0, tonumber(bytes) or 0
end

-- The blocks exist once there is a directory, and the log while it has events that they lack.
local function has_keys(version, sealed)
  local lacking = (sealed and 2 or 1) - redis.call("EXISTS", LOG, BLOCKS)
  if lacking ~= 1 then
    return lacking == 0
  end
  local _, events = parse_version(version)
  return events == parse_sealed(sealed) and redis.call("EXISTS", LOG) == 0
end

-- What a replace expects: the version, or a hash of a meta that has none, or "" when there is no meta.
local function stamp_of(version)
  if version then
    return version
  end
  local fields = redis.call("HGETALL", META)
  return #fields > 0 and redis.sha1hex(table.concat(fields, "\n")) or ""
end

-- Starts the TTL anew; 0 is for ever. Every key gets the same instant, so that the thread expires as a whole. The field
-- `expires` spares each write the question whether there is a TTL to remove, and `lacks_runs` spares it a key.
local function renew(call, ms, expires, time, lacks_runs)
  local keys = (ms > 0 or expires) and { META, LOG, BLOCKS, not lacks_runs and RUNS or nil }
  if ms > 0 then
    local at = decimal((time or now()) + ms)
    for _, key in ipairs(keys) do
      call("PEXPIREAT", key, at)
    end
    if not expires then
      call("HSET", META, "expires", "1")
    end
  elseif expires then
    for _, key in ipairs(keys) do
      call("PERSIST", key)
    end
    call("HDEL", META, "expires")
  end
end

-- Gives blocks that may be new the time that the thread has left.
local function share_expiry()
  local left = redis.call("PTTL", META)
  if left >= 0 then
    renew(redis.call, math.max(left, 1), false)
  else
    redis.call("PERSIST", BLOCKS)
  end
end

-- Stores the pairs of a page's name and bytes that ARGV has from `first` on.
local function set_pages(key, first)
  for i = first, #ARGV, 2 do
    redis.call("HSET", key, ARGV[i], ARGV[i + 1])
  end
end
