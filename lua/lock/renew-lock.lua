-- Starts a holder's lease anew, also one that has run out. Works on a full server.
--
-- KEYS[1]: the lock, and no other key: a Cluster refuses a call with a missing key while its slot moves
-- Reply: 1, or 0 when another has taken the lock

-- @include lib/primary
-- @include lib/lease

local LOCK, token, lease_ms = KEYS[1], ARGV[1], tonumber(ARGV[2])

if redis.call("GET", LOCK) ~= token then
  require_primary(LOCK)
  return 0
end
redis.call("PEXPIRE", LOCK, string.format("%.0f", lease_ms + GRACE_MS))
return 1
