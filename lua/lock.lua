-- Takes, renews or releases a thread's lock. Those who wait for it get it in the order in which they first asked.
--
-- KEYS[1]: the lock; for "renew" the only key
-- KEYS[2]: the line, a hash from each waiter's token to its ticket and when it last asked
-- KEYS[3]: the thread's meta
-- ARGV[1]: "take", "renew", "regain" or "release"
-- ARGV[2]: the caller's token
-- ARGV[3]: the lease in ms
-- ARGV[4]: for "regain", the thread's last write as the caller knows it
--
-- Reply: 0 when the token holds the lock or has released it, else how many stand before it; after "take", also the
--   thread's last write

local LOCK, LINE, META = KEYS[1], KEYS[2], KEYS[3]
local action, token = ARGV[1], ARGV[2]
-- A waiter that has not asked for this long has probably crashed. If not, it joins the line again at its end.
local PATIENCE_MS = 2000

local function last_write()
  local version = redis.pcall("HGET", META, "version")
  return type(version) == "string" and version or ""
end

local holder = redis.call("GET", LOCK)
if action == "release" then
  redis.call("HDEL", LINE, token)
  if holder == token then
    redis.call("UNLINK", LOCK)
  end
  return { 0 }
elseif holder == token then
  redis.call("PEXPIRE", LOCK, ARGV[3])
  return { 0, action == "take" and last_write() or nil }
elseif action == "regain" and not holder and last_write() == ARGV[4] then
  -- The lease ran out while its holder was busy, and nobody has used the thread since.
  redis.call("SET", LOCK, token, "PX", ARGV[3])
  return { 0 }
elseif action ~= "take" then
  -- @include lib/primary
  require_primary(LOCK)
  return { 1 }
end

local time = redis.call("TIME")
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local line, others, quiet = redis.call("HGETALL", LINE), {}, {}
local own, last = nil, 0
for i = 1, #line, 2 do
  local ticket, asked = string.match(line[i + 1], "^(%d+) (%d+)$")
  ticket = tonumber(ticket)
  last = math.max(last, ticket or 0)
  if line[i] == token then
    own = ticket
  elseif ticket and now - asked < PATIENCE_MS then
    others[#others + 1] = ticket
  else
    quiet[#quiet + 1] = line[i]
  end
end

local ahead = holder and 1 or 0
own = own or last + 1
for _, ticket in ipairs(others) do
  ahead = ahead + (ticket < own and 1 or 0)
end

if ahead == 0 then
  redis.call("SET", LOCK, token, "PX", ARGV[3])
  redis.call("HDEL", LINE, token)
else
  redis.call("HSET", LINE, token, string.format("%.0f %.0f", own, now))
  redis.call("PEXPIRE", LINE, PATIENCE_MS)
end
for _, waiter in ipairs(quiet) do
  redis.call("HDEL", LINE, waiter)
end
return { ahead, ahead == 0 and last_write() or nil }
