-- The archive: compressed segments, and what Lua needs to know of them without opening one.
--
--   "segments"  for each segment, in order: the last seq it covers (4 bytes) and its id (8)
--   "snapshot"  the id of the segment that holds the head's values whole
--   "s" .. id   the segment
--   "d" .. id   for each of its entries, in order: seq, digest, and the lowest seq it depends on (4 bytes each)

local ROW_BYTES = 12
local archive_fields = {}

local function archive_field(name)
  archive_fields[name] = archive_fields[name] or redis.call("HGET", ARCHIVE, name) or ""
  return archive_fields[name]
end

-- The position of the first row whose leading number is at least `seq`; nil when there is none.
local function first_row(rows, seq)
  local low, high = 0, math.floor(#rows / ROW_BYTES)
  while low < high do
    local middle = math.floor((low + high) / 2)
    if struct.unpack(">I4", rows, middle * ROW_BYTES + 1) < seq then
      low = middle + 1
    else
      high = middle
    end
  end
  return (low + 1) * ROW_BYTES <= #rows and low * ROW_BYTES + 1 or nil
end

local function listed_in(segment, seq)
  local directory = archive_field("d" .. segment)
  local at = first_row(directory, seq)
  if at then
    local found, digest, reach = struct.unpack(">I4I4I4", directory, at)
    return found == seq and { segment = segment, digest = digest, reach = reach } or nil
  end
end

-- Where a packed entry is; nil when it is nowhere. An entry in the snapshot depends on nothing outside it.
local function find_packed(seq)
  local entry = listed_in(archive_field("snapshot"), seq)
  if entry then
    entry.reach = nil
    return entry
  end
  local segments = archive_field("segments")
  local at = first_row(segments, seq)
  return at and listed_in(string.sub(segments, at + 4, at + 11), seq)
end

local function each_segment_between(first_seq, last_seq, visit)
  local segments = archive_field("segments")
  for at = first_row(segments, first_seq) or #segments, #segments - ROW_BYTES + 1, ROW_BYTES do
    visit(string.sub(segments, at + 4, at + 11))
    if struct.unpack(">I4", segments, at) >= last_seq then
      return
    end
  end
end
