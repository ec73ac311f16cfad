-- Sets a time in the ledger, unless the field has a later one. Works on a full server.
--
-- KEYS[1]: the ledger

local LEDGER, field, time = KEYS[1], ARGV[1], ARGV[2]
local keep_ms = ARGV[3] -- How long a ledger that has nothing else is kept for this field; "" for ever.

-- Redis enforces maxmemory only until a script's first write.
redis.call("HDEL", LEDGER, "")
local is_lasting = keep_ms == "" or redis.call("PTTL", LEDGER) == -1
if (tonumber(redis.call("HGET", LEDGER, field)) or -1) < tonumber(time) then
  redis.call("HSET", LEDGER, field, time)
end
if is_lasting then
  redis.call("PERSIST", LEDGER)
else
  redis.call("PEXPIRE", LEDGER, keep_ms)
end
return 0
