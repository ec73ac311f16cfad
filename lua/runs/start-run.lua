-- Adds a run to a thread, and makes the thread if there is none. A run that is there already is left as it is.
--
-- KEYS: see lib/run
-- Reply: the run's report; {"busy"}, {"foreign"}, {"erased"} or {"torn"}; {"shelved"} when the log is elsewhere;
--   {"unindexed"} when the thread would become the owner's, and must first be in that owner's index

-- @include runs/lib/run

local id, graph, input, if_busy = ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local answers = ARGV[5] -- For a resume, a digest of the interrupts that it answers.
local owner, is_indexed = ARGV[6], ARGV[7] == "1"
local first_version, default_ttl = ARGV[8], ARGV[9]

local meta = redis.call("HMGET", META, "format", "version", "owner", "ttl", "expires", "erased")
local format, version, actual_owner, ttl, expires, erased = unpack(meta)

if erased then
  return { "erased" }
elseif not format and redis.call("EXISTS", META, LOG, BLOCKS) > 0 or has_lost_runs() then
  return { "torn" }
elseif format and (format ~= FORMAT or not version) then
  return { "shelved" }
elseif owner ~= "" and actual_owner ~= owner and (actual_owner or not is_indexed) then
  return { actual_owner and "foreign" or "unindexed" }
end

local count, busy = summary(), first_unfinished()
-- A second resume of the interrupts that an unfinished run answers is that run.
local same = count > 0 and (number_of(id) or tonumber(redis.call("HGET", RUNS, "answers:" .. answers)))
if same then
  redis.call("HSET", RUNS, "id:" .. id, same)
  return report(same)
elseif busy and if_busy == "reject" then
  return { "busy" }
end

local number, time = count + 1, now()
redis.call("HSET", META, "format", FORMAT, "version", version or first_version, "updated", decimal(time))
if count == 0 then
  -- They would be of an earlier thread, whose meta was evicted.
  redis.call("UNLINK", RUNS, EVENTS)
end
if owner ~= "" then
  redis.call("HSET", META, "owner", owner)
end
if if_busy ~= "enqueue" then
  cancel_all(if_busy == "rollback" and "rollback" or "stop")
end

local run = { id = id, graph = graph, created = time, attempts = 0, lost = 0, events = 0, kept = 1 }
redis.call("HSET", RUNS, "id:" .. id, number, "input:" .. number, input)
if answers ~= "" then
  run.answers = answers
  redis.call("HSET", RUNS, "answers:" .. answers, number)
end
redis.call("HSET", META, "busy", first_unfinished() or number)
set_status(number, run, "pending")
renew(redis.call, tonumber(ttl) or tonumber(default_ttl), expires, time)
return report(number)
