-- What a script does before it reads lines. It ends the script with -2 if the listing has been lost, and with 0 if more
-- lines have expired than one call removes, in which case the caller asks again.
--
-- Expired lines stay while Redis refuses writes. `expired_to` is then the end of the range of their deadlines, as
-- ZRANGEBYLEX takes it, so that the caller can leave them out. Otherwise it is "".

-- @include lib/primary
-- @include store/lib/listing

require_primary(LISTING)
local witness = redis.call("GET", WITNESS)
if is_lost(witness) then
  return -2
end

local expired_to = ""
local expired = expired_members()
if #expired > 0 then
  if can_write() then
    sweep(expired)
    commit()
    if #expired == SWEEP_LIMIT then
      return 0
    end
  else
    expired_to = "(" .. deadline_member(now(), "")
  end
elseif witness and not header then
  if can_write() then
    redis.call("UNLINK", WITNESS)
  end
elseif header and not witness and has_lines() and can_write() then
  settle()
end
