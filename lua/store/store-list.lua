-- Lists a page of one partition's lines.
--
-- KEYS[1], KEYS[2]: the partition's listing and its witness
-- from, to: the range, as ZRANGEBYLEX takes it
-- known_stamp, known_digest: the stamp at which the caller has read this page and the SHA-1 of its text, or ""
--
-- Reply: {stamp, expired_to, lines in the range, the page with a line feed after each line or 0 if the caller has it,
-- where the next page starts or ""}; or a refusal. If the stamp is the known one, so is the start of the next page.

local from, to, limit, known_stamp, known_digest = ARGV[1], ARGV[2], tonumber(ARGV[3]), ARGV[4], ARGV[5]

-- @include store/lib/opening

local STEP = 100
local VERSION_LENGTH = 12

local total = redis.call("ZLEXCOUNT", LISTING, from, to)
if stamp == known_stamp then
  return { stamp, expired_to, total, 0, "" }
end

local page, count, bytes = {}, 0, 0
while count < math.min(limit, total) and bytes < REPLY_BYTES do
  local lines = redis.call("ZRANGEBYLEX", LISTING, from, to, "LIMIT", "0", math.min(STEP, limit - count))
  if #lines == 0 then
    total = count
    break
  end
  -- The next page starts after every version of the last item, so an update does not list it twice.
  from = "(" .. string.sub(lines[#lines], 1, -VERSION_LENGTH - 1) .. "\127"
  page[#page + 1] = table.concat(lines, "\n") .. "\n"
  count, bytes = count + #lines, bytes + #page[#page]
end
local text = table.concat(page)
local is_known = known_digest ~= "" and redis.sha1hex(text) == known_digest
return { stamp, expired_to, total, is_known and 0 or text, count < total and from or "" }
