-- Adds a batch to a run's events. With no batch, it tells the worker whether to go on.
--
-- KEYS: see lib/run
-- Reply: {"ok", how the run has been cancelled, or ""}; or {"stale"} when the run is not the caller's any more

-- @include runs/lib/run

local token, number = ARGV[1], ARGV[2]
local first, last, batch = tonumber(ARGV[3]), tonumber(ARGV[4]), ARGV[5]
local starts_segment = ARGV[6] == "1"
-- A batch up to this size goes in its message, which spares the watchers a read. A Cluster sends that to every node.
local MESSAGE_BYTES = 2048

local holder, text = unpack(redis.call("HMGET", RUNS, "holder", "run:" .. number))
local run = holder == token and cjson.decode(text)
if not run or (first and first > run.events + 1) then
  return { "stale" }
end

if first and first > run.events then
  redis.call("XADD", EVENTS, number .. "-" .. decimal(last), "e", batch)
  if starts_segment then
    -- A segment builds on none before it. The one that has just been filled stays, for watchers that are behind.
    run.kept, run.segment, run.bytes = run.segment, first, 0
    if run.kept > 1 then
      redis.call("XTRIM", EVENTS, "MINID", number .. "-" .. decimal(run.kept))
    end
  end
  run.events, run.bytes = last, run.bytes + #batch
  store_run(number, run)
  local is_sent_along = #batch <= MESSAGE_BYTES and not starts_segment
  local label = decimal(run.created) .. " " .. number .. " " .. run.id .. "\n"
  redis.pcall("PUBLISH", EVENTS, is_sent_along and label .. batch or "")
end
if not first or redis.call("HGET", META, "expires") then
  expire_events()
end
return { "ok", run.cancel or "" }
