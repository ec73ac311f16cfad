-- Puts other batches in the place of all the events of a thread's runs, unless those have expired meanwhile.
--
-- KEYS: see lib/thread; then the stage and the events
-- Reply: {"ok"}; {"running"} while a run is under way; {"stale"} if a run has changed, or the staged pages are gone

-- @include lib/thread

local STAGE, EVENTS = KEYS[6], KEYS[7]
local expected_runs, count, stage_token, FIRST_PAGE = ARGV[1], tonumber(ARGV[2]), ARGV[3], 4 -- "" if none is staged

-- The pages are numbered from 1. Each is an entry's id, a space and its batch.
local sent = {}
for i = FIRST_PAGE, #ARGV, 2 do
  sent[tonumber(ARGV[i])] = ARGV[i + 1]
end

local runs, mark = unpack(redis.call("HMGET", META, "runs", "mark"))
if mark then
  return { "running" }
elseif runs ~= expected_runs or (stage_token ~= "" and redis.call("HGET", STAGE, "token") ~= stage_token) then
  return { "stale" }
end

local left = redis.call("PTTL", EVENTS)
if redis.call("UNLINK", EVENTS) == 1 then
  for i = 1, count do
    local id, batch = string.match(sent[i] or redis.call("HGET", STAGE, i), "^(%S+) (.*)$")
    redis.call("XADD", EVENTS, id, "e", batch)
  end
  if left >= 0 then
    redis.call("PEXPIRE", EVENTS, decimal(left))
  end
end
if stage_token ~= "" then
  redis.call("UNLINK", STAGE)
end
return { "ok" }
