-- Adds pages to the stage, where they wait for a seal or a replace. A thread has one stage, so that deleting the thread
-- finds it. It expires soon after its last page.
--
-- KEYS: see lib/thread; then the stage
-- Reply: {"ok"}; {"held"} while another caller is filling it; {"stale"} if this caller's pages are gone; {"erased"}

-- @include lib/thread

local STAGE = KEYS[6]
local token, is_first, frees_memory, FIRST_PAGE = ARGV[1], ARGV[2] == "1", ARGV[3] == "1", 4
-- A caller that has been silent for this long has probably crashed. If not, it starts again.
local TTL_MS, PATIENCE_MS = 60000, 3000

local holder = redis.call("HGET", STAGE, "token")
if redis.call("HGET", META, "erased") then
  return { "erased" }
elseif holder ~= token and not is_first then
  return { "stale" }
elseif holder and holder ~= token and redis.call("PTTL", STAGE) > TTL_MS - PATIENCE_MS then
  return { "held" }
end

if frees_memory then
  ignore_maxmemory()
end
redis.call("HSET", STAGE, "token", token)
for _, name in ipairs(holder ~= token and redis.call("HKEYS", STAGE) or {}) do
  if name ~= "token" then
    redis.call("HDEL", STAGE, name)
  end
end
set_pages(STAGE, FIRST_PAGE)
redis.call("PEXPIRE", STAGE, TTL_MS)
return { "ok" }
