-- Returns pages of blocks, which never change.
--
-- KEYS: see lib/thread
-- Reply: {"ok", pages}. If one is gone, {"stale"} when the directory has changed too, and else
--   {"torn"} or {"damaged"}

-- @include lib/thread

local known_sealed, FIRST_NAME = ARGV[1], 2

local pages = redis.call("HMGET", BLOCKS, unpack(ARGV, FIRST_NAME))
for i = 1, #ARGV - FIRST_NAME + 1 do
  if not pages[i] then
    refuse_replica()
    if redis.call("HGET", META, "sealed") ~= known_sealed then
      return { "stale" }
    end
    return redis.call("EXISTS", BLOCKS) == 0 and { "torn" } or { "damaged", "a block is missing" }
  end
end
return { "ok", pages }
