-- Gives up a thread's lock or a place in its line, and wakes the waiter whose turn it is. Works on a full server.
--
-- KEYS: see lib/thread; then the line and its times

-- @include lib/line

local token, channel_stem = ARGV[1], ARGV[2]

if redis.call("GET", LOCK) == token then
  redis.call("UNLINK", LOCK)
else
  leave_line(token)
end
local first = first_in_line()
if first and not is_leased(LOCK) then
  -- Where the user may not publish, waiters find out by asking.
  redis.pcall("PUBLISH", channel_stem .. first, "")
end
return { "ok" }
