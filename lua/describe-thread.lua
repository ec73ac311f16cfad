-- Says whether a thread is whole, and how long it has to live. Does not count as using it.
--
-- KEYS, ARGV[1..2]: see lib/thread
--
-- Reply: ok, then the ms left (-1 for no limit), and the reply that a write would be refused with, or {}

-- @include lib/thread
-- @include lib/index

local state, json, refusal = open_thread()
if not state then
  return refusal
end

return ok(state, json, redis.call("PTTL", META), not has_all_keys(state) and { "torn" } or refuse_index(state) or {})
