-- A thread's runs, and every rule about their status. docs/runs.md describes the fields.
--
--   pending --begin--> running --finish--> done, interrupted, failed or cancelled
--      ^------hand back---'
--   A cancel ends a pending run at once, unless there is something to roll back. Any other run is asked to stop.
--
-- KEYS: see lib/thread; then the runs' events

-- @include lib/thread
-- @include lib/lease

local EVENTS = KEYS[6]

-- How many runs the thread has had, the status of the latest, and when a status last changed.
local function summary()
  local count, status, changed = string.match(redis.call("HGET", META, "runs") or "", "^(%d+) (%a+) (%d+)$")
  return tonumber(count) or 0, status, tonumber(changed) or 0
end

-- The first run that has not ended. Only that one can be running.
local function first_unfinished()
  return tonumber(redis.call("HGET", META, "busy"))
end

local function load_run(number)
  local text = redis.call("HGET", RUNS, "run:" .. number)
  return text and cjson.decode(text)
end

local function store_run(number, run)
  redis.call("HSET", RUNS, "run:" .. number, cjson.encode(run))
end

-- The number of the run with an id, or with "" of the latest.
local function number_of(id)
  if id ~= "" then
    return tonumber(redis.call("HGET", RUNS, "id:" .. id))
  end
  local count = summary()
  return count > 0 and count or nil
end

local function has_lost_runs()
  return summary() > 0 and redis.call("EXISTS", RUNS) == 0
end

-- An empty message says that there is something to read. Those who wait for a status are spared the ones about events.
local function wake_all()
  redis.pcall("PUBLISH", RUNS, "")
  redis.pcall("PUBLISH", EVENTS, "")
end

-- Events go when the thread does, or after `ms` if that is sooner.
local function expire_events(ms)
  local left = redis.call("PTTL", META)
  if left >= 0 or ms then
    redis.call("PEXPIRE", EVENTS, decimal(math.min(left >= 0 and left or ms, ms or left)))
  else
    redis.call("PERSIST", EVENTS)
  end
end

-- The key's own TTL serves the last run. The events of those before it are dropped as later runs begin and end.
local function drop_old_events()
  while true do
    local oldest = redis.call("XRANGE", EVENTS, "-", "+", "COUNT", 1)[1]
    local number = oldest and tonumber(string.match(oldest[1], "^%d+"))
    local run = number and load_run(number)
    if not number or (run and (not run.ended or run.ended + run.keep > now())) then
      return
    end
    redis.call("XTRIM", EVENTS, "MINID", number + 1)
  end
end

local function set_status(number, run, status)
  local count, latest, changed = summary()
  run.status = status
  store_run(number, run)
  latest = number >= count and status or latest
  local time = decimal(math.max(changed + 1, now()))
  redis.call("HSET", META, "runs", table.concat({ math.max(count, number), latest, time }, " "))
  wake_all()
end

-- From here on, a resume of the same interrupts is a run of its own.
local function forget_answers(run)
  redis.call("HDEL", RUNS, "answers:" .. (run.answers or ""))
  run.answers = nil
end

local function finish(number, run, status)
  forget_answers(run)
  run.ended, run.cancel, run.segment, run.bytes = now(), nil, nil, nil
  set_status(number, run, status)
  redis.call("HDEL", RUNS, "input:" .. number)
  if number ~= first_unfinished() then
    return
  end
  redis.call("HDEL", RUNS, "holder")
  redis.call("HDEL", META, "busy", "mark", "unwritten", "overtaken")
  for later = number + 1, (summary()) do
    if not load_run(later).ended then
      redis.call("HSET", META, "busy", later)
      break
    end
  end
  if run.started then
    drop_old_events()
    expire_events(run.keep)
  end
end

-- `how` is "stop" or "rollback". A rollback that has been asked for is not taken back.
local function cancel(number, how)
  local run = load_run(number)
  if run.ended then
    return
  end
  run.cancel = run.cancel == "rollback" and run.cancel or how
  if run.status == "pending" and not (run.started and run.cancel == "rollback") then
    return finish(number, run, "cancelled")
  end
  forget_answers(run)
  store_run(number, run)
  wake_all()
end

local function cancel_all(how)
  for number = summary(), first_unfinished() or math.huge, -1 do
    cancel(number, how)
  end
end

-- A run, if there is one, with what the index and the queue need to know of its thread. See `reportOf` in src/runs.
local function report(number)
  local runs, owner, busy = unpack(redis.call("HMGET", META, "runs", "owner", "busy"))
  local name = runs and number or ""
  local run, failure, holder = unpack(redis.call("HMGET", RUNS, "run:" .. name, "error:" .. name, "holder"))
  local lock = busy and is_leased(LOCK) and redis.call("GET", LOCK)
  local progress = not busy and "idle" or not lock and "waiting" or lock == holder and "running" or "locked"
  local thread = { runs or "", owner or "", busy or "", progress, redis.call("PTTL", META) }
  return { "ok", thread, run and number or 0, run or "", failure or "" }
end

-- Why the run with an id cannot be looked at, if it cannot. An offloaded thread has only its latest run in Redis.
local function refusal(id, owner)
  local version, actual = unpack(redis.call("HMGET", META, "version", "owner"))
  if owner ~= "" and actual and actual ~= owner then
    return { "foreign" }
  elseif has_lost_runs() then
    return { "torn" }
  elseif not version and summary() > 0 and not number_of(id) then
    return { "shelved" }
  end
end
