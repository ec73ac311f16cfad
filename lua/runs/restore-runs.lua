-- Puts back runs that went to an object with their thread. It goes ahead of the replace that brings the thread back.
--
-- KEYS: see lib/thread
-- Reply: {"ok"}, or {"stale"} when the thread is not in that object any more

-- @include lib/objects

local object, FIRST_FIELD = ARGV[1], 2

if stub_object() ~= object then
  return { "stale" }
end
set_pages(RUNS, FIRST_FIELD)
share_expiry()
return { "ok" }
