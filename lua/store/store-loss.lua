-- Names the loss of a partition's listing, before and after a repair. Each loss has a name of its own, so a repair
-- during which the listing was lost again does not count.
--
-- KEYS[1], KEYS[2]: the partition's listing and its witness
-- repaired: a loss since which every item has been listed again, or ""
--
-- Reply: the name of the loss that is still to be repaired, or ""; -3 if Redis refuses writes; or a refusal

local repaired = ARGV[1]

-- @include lib/primary
-- @include store/lib/listing

require_primary(LISTING)
local witness = redis.call("GET", WITNESS)
if not is_lost(witness) then
  return ""
end
if not can_write() then
  return -3
end
if header and witness == repaired then
  redis.call("SET", WITNESS, LASTING)
  settle()
  return ""
end
changed = true
commit()
return redis.call("GET", WITNESS)
