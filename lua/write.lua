-- Appends entries to their streams and records to their slots: all of them, or none.
--
-- Entries and then records are numbered on from the thread's last seq. A link within the batch is a negative distance,
-- so the caller need not know those numbers, and writers never wait for each other.
--
-- KEYS, ARGV[1..2]: see lib/thread; KEYS end with the last stream that the thread will have
-- ARGV[3]: a random token for this batch
-- ARGV[4]: the token of the last batch that the caller saw, if all its links were stored as of then; else ""
-- ARGV[5]: the caller's lock token, or ""
-- ARGV[6], ARGV[7]: the new layout and its tag, or "" and ARGV[1]
-- ARGV[8]: the batch: the number of entries, and each after its length; the number of records, and for each its flags
--   and then, each after its length, its namespace, id, parent's id and bytes; the links to what is stored already
--
-- Reply: ok, then the seq before the first entry, and the token of the batch before this one
--   {"gone"}      a link leads nowhere: send the values again without it
--   {"orphan"}    a checkpoint is rebuilt from a parent that is not stored
--   {"unlocked"}  the caller no longer holds the lock

-- @include lib/thread
-- @include lib/index
-- @include lib/archive

local IS_CHECKPOINT, NEEDS_PARENT = 1, 2
-- A member is rewritten to append to it, so a slot with many writes goes on in a new one.
local FULL_MEMBER = 1024

local batch, entries, records = ARGV[8], {}, {}
local count, at = struct.unpack(">I4", batch)
for i = 1, count do
  entries[i], at = struct.unpack(">I4c0", batch, at)
end
count, at = struct.unpack(">I4", batch, at)
for _ = 1, count do
  local record = {}
  record.flags, record.namespace, record.id, record.parent, record.bytes, at =
    struct.unpack(">BI4c0I4c0I4c0I4c0", batch, at)
  record.key = record.namespace .. record.id
  records[#records + 1] = record
end
local links = string.sub(batch, at)

local state, json, refusal = load_state()
local is_new = not state and refusal[1] == "absent" and ARGV[1] == ""
if is_new then
  state = { streams = 0, seq = 0, packed = 0, bytes = 0, checkpoints = 0, fresh = 0, stamp = "", epoch = ARGV[3] }
  state.members, state.roots, state.marks, state.head = 0, 0, 0, ""
elseif not state then
  return refusal
end

local slots = {}
local function slot_of(key)
  slots[key] = slots[key] or members_of(key)
  return slots[key]
end

local function is_stored(link_at)
  local stream, seq, digest = struct.unpack(">Bi4I4", links, link_at)
  if seq <= state.packed then
    local found = find_packed(seq)
    return found and found.digest == digest
  end
  local found = redis.call("XRANGE", KEYS[FIRST_STREAM + stream], decimal(seq), decimal(seq))[1]
  return found and string.sub(found[2][2], 1, 8) == string.sub(links, link_at + 1, link_at + 8)
end

local function is_packed(namespace, id)
  return #(markers_of(namespace, id) or {}) > 0
end

local function has_parent(record, added)
  local key = record.namespace .. record.parent
  local stored = records_of(slot_of(key), #key)
  local found = added[key] or last_of_kind(stored, CHECKPOINT) or last_of_kind(stored, HISTORY)
  return found or is_packed(record.namespace, record.parent)
end

local function refuse_thread()
  if state.layout ~= ARGV[1] then
    return layout_reply(json)
  end
  local added = { unpack(KEYS, FIRST_STREAM + state.streams) }
  if not has_all_keys(state) or (#added > 0 and redis.call("EXISTS", unpack(added)) > 0) then
    return { "torn" }
  end
  return refuse_count(state)
end

local function refuse_batch()
  if ARGV[5] ~= "" and redis.call("GET", LOCK) ~= ARGV[5] then
    return { "unlocked" }
  end
  for link_at = 1, ARGV[4] == state.stamp and 0 or #links, LINK_BYTES do
    if not is_stored(link_at) then
      return { "gone" }
    end
  end
  local added = {}
  for _, record in ipairs(records) do
    if bit.band(record.flags, NEEDS_PARENT) ~= 0 and not has_parent(record, added) then
      return { "orphan" }
    end
    added[record.key] = added[record.key] or bit.band(record.flags, IS_CHECKPOINT) ~= 0
  end
end

-- While a prune works out what to drop, notes whatever older than its fence this batch builds on. See prune-commit.
local function pin_old_things(stamp)
  local function pin_slot(namespace, id)
    local key = namespace .. id
    local first = records_of(slot_of(key), #key)[1]
    if (first and first.stamp <= state.fence) or is_packed(namespace, id) then
      redis.call("HSET", META, "pin:s" .. key, stamp)
    end
  end
  for _, record in ipairs(records) do
    pin_slot(record.namespace, record.id)
    if record.parent ~= "" then
      pin_slot(record.namespace, record.parent)
    end
  end
  for link_at = 1, #links, LINK_BYTES do
    if struct.unpack(">i4", links, link_at + 1) <= state.fence then
      redis.call("HSET", META, "pin:l" .. string.sub(links, link_at, link_at + LINK_BYTES - 1), stamp)
    end
  end
end

-- A member's check is the sum of its length and its stamps, so it can be carried forward, damaged or not.
local function append_to_slot(key, added, stamps)
  local members = slot_of(key)
  local last = members[#members]
  local extends = last and #last < FULL_MEMBER and #last > #key + 2
  local tail = table.concat(added)
  local check = (extends and struct.unpack(">I2", last, #last - 1) or #key) + #tail + stamps
  local member = (extends and string.sub(last, 1, -3) or key) .. tail .. struct.pack(">I2", check % 65521)
  redis.call("ZADD", INDEX, "0", member)
  if extends then
    redis.call("ZREM", INDEX, last)
  else
    state.members = state.members + 1
    if string.sub(key, 1, #ROOT) == ROOT then
      local id = string.sub(key, #ROOT + 1)
      state.roots, state.head = state.roots + 1, sorts_before(state.head, id) and id or state.head
    end
  end
  state.bytes = state.bytes + #member - (extends and #last or 0)
end

local function append()
  for _, entry in ipairs(entries) do
    state.seq, state.bytes = state.seq + 1, state.bytes + #entry + 4
    local stream = KEYS[FIRST_STREAM + string.byte(entry, 5)]
    redis.call("XADD", stream, decimal(state.seq), "e", struct.pack(">I4", state.seq) .. entry)
  end
  local added, stamps, keys = {}, {}, {}
  for _, record in ipairs(records) do
    local key = record.key
    if not added[key] then
      added[key], stamps[key], keys[#keys + 1] = {}, 0, key
    end
    state.seq = state.seq + 1
    stamps[key] = stamps[key] + state.seq
    table.insert(added[key], struct.pack(">I4", state.seq) .. record.bytes)
    if bit.band(record.flags, IS_CHECKPOINT) ~= 0 and not last_of_kind(records_of(slot_of(key), #key), CHECKPOINT) then
      state.checkpoints, state.fresh = state.checkpoints + 1, state.fresh + 1
    end
  end
  for _, key in ipairs(keys) do
    append_to_slot(key, added[key], stamps[key])
  end
end

if not is_new then
  -- Each record has a nonce, so finding the first means that this very batch ran before and its reply was lost.
  for _, member in ipairs(slot_of(records[1].key)) do
    local found = string.find(member, records[1].bytes, #records[1].key + 5, true)
    if found then
      -- A write, so that a WAIT after this call covers the first run too.
      ignore_maxmemory()
      return { "ok", save_state(state), "", struct.unpack(">I4", member, found - 4) - #entries - 1, "" }
    end
  end
  refusal = refuse_thread()
else
  refusal = nil
end
refusal = refusal or refuse_batch()
if refusal then
  return refusal
end

local base, previous = state.seq, state.stamp
append()
if state.fence then
  pin_old_things(decimal(state.seq))
end
if ARGV[6] ~= "" then
  redis.call("HSET", META, "layout", ARGV[6])
end
state.layout, state.streams = ARGV[7], #KEYS - FIRST_STREAM + 1
state.stamp, state.updated = ARGV[3], now()
json = save_state(state)
renew(state)
return { "ok", json, "", base, previous }
