-- A thread's lock is a string that holds its holder's token. The lease only says when another may take it. Until one
-- does, the token stays good, so a holder that was merely busy goes on. The key outlasts the lease by GRACE_MS.

local GRACE_MS = 60 * 60 * 1000

local function is_leased(lock)
  local left = redis.call("PTTL", lock)
  return left == -1 or left > GRACE_MS
end
