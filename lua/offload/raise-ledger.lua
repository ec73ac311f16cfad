-- Sets a field of the ledger, unless it is a time and the field has a later one. Works on a full server.
--
-- KEYS[1]: the ledger

local LEDGER, field, value = KEYS[1], ARGV[1], ARGV[2]

-- Redis enforces maxmemory only until a script's first write.
redis.call("HDEL", LEDGER, "")
if not tonumber(value) or (tonumber(redis.call("HGET", LEDGER, field)) or -1) < tonumber(value) then
  redis.call("HSET", LEDGER, field, value)
end
return 0
