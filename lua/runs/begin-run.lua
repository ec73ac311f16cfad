-- Gives a thread's next run to the worker that holds the thread's lock. Its token is the run's holder from here on.
--
-- KEYS: see lib/run
-- Reply: the run's report, followed by its request; {"unknown"} when the worker lacks the run's graph;
--   {"idle"}, {"unlocked"} or {"torn"}

-- @include runs/lib/run

local token, max_attempts, keep_ms = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
local graphs = ARGV[4] -- Each between two newlines; or "", to take the run whatever its graph.

local number = first_unfinished()
local run = number and load_run(number)
if not run then
  return { number and "torn" or "idle" }
elseif not passes_lock(token) then
  return { "unlocked" }
elseif graphs ~= "" and not run.cancel and not string.find(graphs, "\n" .. run.graph .. "\n", 1, true) then
  return { "unknown" }
end

if redis.call("HGET", RUNS, "holder") ~= token then
  redis.call("HSET", RUNS, "holder", token)
  -- Until a holder appends, whatever the thread gains is somebody else's, and append.lua moves the mark past it.
  if not run.started then
    local edition, events = parse_version(redis.call("HGET", META, "version"))
    redis.call("HSET", META, "mark", edition .. " " .. events, "unwritten", 1)
    run.started, run.keep, run.segment, run.bytes = now(), keep_ms, 1, 0
  end
  run.lost = run.lost + (run.status == "running" and 1 or 0)
  run.attempts = run.attempts + ((run.cancel or run.lost >= max_attempts) and 0 or 1)
  set_status(number, run, "running")
  drop_old_events()
  expire_events()
end

local reply = report(number)
table.insert(reply, redis.call("HGET", RUNS, "input:" .. number))
return reply
