-- Returns a thread's meta, in any format. It needs no write, and does not count as using the thread.
--
-- KEYS: see lib/thread; then any others that would show that a thread has lost its meta
-- Reply: {"absent"} or {"torn"}; or {"ok", meta, its stamp, the time it has left, 1 if it has its keys, 1 if they
--   are of the right types}

-- @include lib/thread

refuse_replica()
local fields = redis.call("HGETALL", META)
if #fields == 0 then
  return { redis.call("EXISTS", LOG, BLOCKS, unpack(KEYS, 6)) > 0 and "torn" or "absent" }
end
local version, sealed = unpack(redis.call("HMGET", META, "version", "sealed"))
local is_whole = not version or has_keys(version, sealed)
-- Another program may have overwritten a key.
local is_own = type(redis.pcall("XLEN", LOG)) == "number" and type(redis.pcall("HLEN", BLOCKS)) == "number"
return { "ok", fields, stamp_of(version), redis.call("PTTL", META), is_whole and 1 or 0, is_own and 1 or 0 }
