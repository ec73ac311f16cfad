-- Ends a run, or hands it back, unless the caller has been replaced as its holder. Works on a full server.
--
-- KEYS: see lib/run
-- Reply: the run's report; or {"cancelled"} when a rollback has been asked for, and the caller has not dealt with it

-- @include runs/lib/run

local token, number = ARGV[1], tonumber(ARGV[2])
local status, failure = ARGV[3], ARGV[4] -- "pending" hands the run back.
local has_rolled_back = ARGV[5] == "1"

ignore_maxmemory()
if redis.call("HGET", RUNS, "holder") ~= token then
  return report(number)
end

local run = load_run(number)
if run.cancel == "rollback" and not has_rolled_back and status ~= "pending" then
  return { "cancelled" }
elseif run.cancel == "stop" then
  finish(number, run, "cancelled")
elseif status == "pending" then
  redis.call("HDEL", RUNS, "holder")
  set_status(number, run, "pending")
else
  if failure ~= "" then
    redis.call("HSET", RUNS, "error:" .. number, failure)
  end
  finish(number, run, status)
end
return report(number)
