-- Returns some fields of the ledger, which src/transfer/offload/ledger.ts describes.
--
-- KEYS[1]: the ledger

return redis.call("HMGET", KEYS[1], unpack(ARGV))
