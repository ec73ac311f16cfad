-- Adds pages to the stage, where they wait for a seal or a replace. A thread has one stage, so that deleting the thread
-- finds it. It expires soon after its last page.
--
-- KEYS: see lib/thread; then the stage
-- Reply: {"ok"}; {"held"} while another caller is filling it; {"erased"};
--   {"stale"} if this caller's pages are gone, or the thread that they come from

-- @include lib/thread
-- @include lib/stage

local token, is_first, frees_memory = ARGV[1], ARGV[2] == "1", ARGV[3] == "1"
local needs_thread, FIRST_PAGE = ARGV[4] == "1", 5
-- A caller that has been silent for this long has probably crashed. If not, it starts again.
local PATIENCE_MS = 3000

local holder = redis.call("HGET", STAGE, "token")
if redis.call("HGET", META, "erased") then
  return { "erased" }
elseif holder ~= token and (not is_first or (needs_thread and redis.call("EXISTS", META) == 0)) then
  return { "stale" }
elseif holder and holder ~= token and redis.call("PTTL", STAGE) > STAGE_MS - PATIENCE_MS then
  return { "held" }
end

if frees_memory then
  ignore_maxmemory()
end
redis.call("HSET", STAGE, "token", token)
if holder ~= token then
  clear_stage("token")
end
set_pages(STAGE, FIRST_PAGE)
redis.call("PEXPIRE", STAGE, STAGE_MS)
return { "ok" }
