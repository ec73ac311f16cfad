-- Removes some fields of the ledger.
--
-- KEYS[1]: the ledger

return redis.call("HDEL", KEYS[1], unpack(ARGV))
