-- Reads items of one partition, up to about 256 KiB of them, and may renew their TTLs.
--
-- KEYS[1], KEYS[2]: the partition's listing and its witness
-- KEYS[3..]: the items
-- wanted: "value", "vectors", "both", "nothing", or "ranked": the value, and the vectors if the item has changed
-- renews: "1" to renew TTLs, as far as Redis allows writes
-- ARGV[3..]: for each item, the line by which the caller found it, or ""
--
-- Reply: three strings for each of the first so many items, all empty if it does not exist: its line, time of update,
-- TTL and ms left with spaces between; its value; its vectors. Or a refusal.

local wanted, renews = ARGV[1], ARGV[2] == "1"

-- @include lib/primary
-- @include store/lib/listing

local wants_value = wanted == "value" or wanted == "both" or wanted == "ranked"
local wants_vectors = wanted == "vectors" or wanted == "both"

require_primary(LISTING)

local function renew(key, line, ttl, old_deadline)
  local deadline = now() + ttl
  if deadline <= old_deadline then
    return old_deadline
  end
  local expires = string.format("%.0f", deadline)
  redis.call("HSET", key, "deadline", expires)
  redis.call("PEXPIREAT", key, expires)
  add_line(line, deadline)
  redis.call("ZREM", LISTING, deadline_member(old_deadline, line))
  return deadline
end

local reply, bytes, renewed = {}, 0, false
for i = FIRST_ITEM, #KEYS do
  local key, expected = KEYS[i], ARGV[i]
  local fields = redis.call("HMGET", key, "line", "updated", "ttl", "deadline", wants_value and "value" or "")
  local line, updated, ttl, deadline, value = unpack(fields)
  if expected ~= "" and expected ~= line and can_write() then
    -- The line has usually gone with the item's last change. It is still there if Redis has evicted the item.
    remove_line(expected, 0)
  end
  local head, vectors = "", false
  if line then
    ttl, deadline = tonumber(ttl) or 0, tonumber(deadline) or 0
    if renews and ttl > 0 and can_write() then
      deadline, renewed = renew(key, line, ttl, deadline), true
    end
    local expiry = deadline > 0 and string.format(" %.0f %.0f", ttl, math.max(deadline - now(), 0)) or " 0 0"
    head = line .. " " .. (updated or "0") .. expiry
    vectors = (wants_vectors or (wanted == "ranked" and expected ~= line)) and redis.call("HGET", key, "vectors")
  end
  local at = #reply
  reply[at + 1], reply[at + 2], reply[at + 3] = head, value or "", vectors or ""
  bytes = bytes + #head + #reply[at + 2] + #reply[at + 3]
  if bytes >= REPLY_BYTES then
    break
  end
end

if changed then
  commit()
elseif renewed then
  settle()
end
return reply
