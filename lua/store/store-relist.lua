-- Gives items of one partition their lines, unless they have them. It works on a full server.
--
-- KEYS[1], KEYS[2]: the partition's listing and its witness
-- KEYS[3..]: the items
--
-- Reply: ""; -3 if Redis refuses writes; or a refusal

-- @include lib/primary
-- @include store/lib/listing

require_primary(LISTING)
if not can_write() then
  return -3
end
for i = FIRST_ITEM, #KEYS do
  local line, deadline = unpack(redis.call("HMGET", KEYS[i], "line", "deadline"))
  if line then
    add_line(line, tonumber(deadline) or 0)
  end
end
commit()
return ""
