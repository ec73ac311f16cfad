-- Confirms what the caller knows of a thread, or returns what it lacks. It needs no write.
--
-- KEYS: see lib/thread; then any others that would show that a thread has lost its meta
-- Reply: 0 when the caller knows it all; {"absent"}, {"erased"} or {"torn"};
--   {"shelved", stamp, meta} for a thread whose log is elsewhere: offloaded, or in another format;
--   {"ok", {version, sealed, owner, ttl, updated}, directory or "", events, pages as pairs of name and bytes}
-- A reply holds about BUDGET bytes, or one event that is larger. The caller asks again for the rest.

-- @include lib/thread

local known_stamp, known_sealed, wants_head = ARGV[1], ARGV[2], ARGV[3] == "1"
local known_owner, known_ttl = ARGV[4] or "", ARGV[5] or ""
local default_ttl = ARGV[6] -- Nothing, unless the read starts the TTL anew. Only then does it need the fifth key.

refuse_replica()
local meta = redis.call("HMGET", META, "format", "version", "sealed", "owner", "ttl")
local format, version, sealed, owner, ttl = unpack(meta)

if format ~= FORMAT or not version then
  local stamp = stamp_of()
  if stamp == "" then
    return { redis.call("EXISTS", LOG, BLOCKS, unpack(KEYS, 6)) > 0 and "torn" or "absent" }
  elseif redis.call("HGET", META, "erased") then
    return { "erased" }
  end
  return stamp == known_stamp and 0 or { "shelved", stamp, redis.call("HGETALL", META) }
end

local is_whole = has_keys(version, sealed)
if default_ttl and is_whole then
  local expires, runs = unpack(redis.call("HMGET", META, "expires", "runs"))
  renew(redis.pcall, tonumber(ttl) or tonumber(default_ttl), expires, nil, not runs)
end
local knows_directory = (sealed or "") == known_sealed
local knows_label = (owner or "") == known_owner and (ttl or "") == known_ttl
if is_whole and version == known_stamp and knows_directory and knows_label then
  return 0
end

local edition, events, _, bytes = parse_version(version)
if not edition then
  return { "damaged", "the thread's version cannot be read" }
elseif not is_whole then
  return { "torn" }
end

local BUDGET, PAGE_BYTES, ROW_BYTES = 448 * 1024, 256 * 1024, 13
local known_edition, known_events, _, known_bytes = parse_version(known_stamp)
if known_edition ~= edition or known_events > events then
  known_events, known_bytes, knows_directory = 0, 0, false
end
local directory = sealed and not knows_directory and redis.call("HGET", BLOCKS, "directory") or ""
local room = BUDGET - #directory

local sealed_events, sealed_bytes = parse_sealed(sealed)
local next_event, found = math.max(known_events, sealed_events) + 1, {}
local at_once = bytes - math.max(known_bytes, sealed_bytes) <= room and events or 1
while next_event <= events do
  local entries = redis.call("XRANGE", LOG, decimal(next_event), "+", "COUNT", at_once)
  if #entries == 0 or (#found > 0 and #entries[1][2][2] > room) then
    break
  end
  for _, entry in ipairs(entries) do
    found[#found + 1] = entry[2][2]
    room = room - #entry[2][2]
  end
  next_event = next_event + #entries
end

-- A caller that is behind gets the blocks that follow what it knows. One that knows nothing gets those of the head.
local pages = {}
local rows = #directory > 4 and math.min(struct.unpack(">I4", directory), math.floor((#directory - 4) / ROW_BYTES)) or 0
for i = 1, rows do
  local row = known_events > 0 and i or rows + 1 - i
  local last_event, checksum, size, hot = struct.unpack(">I4I4I4B", directory, 5 + ROW_BYTES * (row - 1))
  local is_wanted = known_events > 0 and last_event > known_events or known_events == 0 and wants_head and hot == 1
  if is_wanted and size <= room then
    room = room - size
    for page = 0, math.ceil(size / PAGE_BYTES) - 1 do
      local name = string.format("%.0f.%.0f.%d", last_event, checksum, page)
      pages[#pages + 1] = name
      pages[#pages + 1] = redis.call("HGET", BLOCKS, name) or ""
    end
  end
end

local updated = redis.call("HGET", META, "updated")
return { "ok", { version, sealed or "", owner or "", ttl or "", updated or "" }, directory, found, pages }
