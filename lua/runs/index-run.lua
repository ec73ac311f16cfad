-- Files a thread under the status of its latest run, or removes it, unless the index knows something newer.
--
-- KEYS: see lib/run-index

-- @include runs/lib/run-index

local id, status, tag, changed = ARGV[1], ARGV[2], ARGV[3], ARGV[4] -- A thread with no runs has the status "".
local seen = tonumber(ARGV[5]) -- The caller read the thread after it saw this entry, and so knows better.
local delay_ms = tonumber(ARGV[6]) -- When to look at the thread again; nothing for never.
local claim = tonumber(ARGV[7]) -- From a sweep. If the thread has been made due since, that stands.

local function members(of, owner, time)
  return table.concat({ of, "*", time, id }, " "), table.concat({ of, owner, time, id }, " ")
end

local old_status, old_tag, old_changed = entry_of(id)
if old_status and tonumber(old_changed) > math.max(tonumber(changed), seen) then
  return 0
elseif old_status then
  redis.call("ZREM", BY_STATUS, members(old_status, old_tag, old_changed))
  redis.call("HDEL", ENTRIES, id)
end
if status ~= "" then
  local of_all, of_owner = members(status, tag, changed)
  redis.call("ZADD", BY_STATUS, 0, of_all, 0, of_owner)
  redis.call("HSET", ENTRIES, id, table.concat({ status, tag, changed }, " "))
end
if claim and claim ~= tonumber(redis.call("ZSCORE", DUE, id)) then
  return 1
elseif delay_ms then
  look_in(delay_ms, id)
else
  redis.call("ZREM", DUE, id)
end
return 1
