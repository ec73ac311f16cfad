-- Returns a thread's meta, in any format. It needs no write, and does not count as using the thread.
--
-- KEYS: see lib/thread; then any others that would show that a thread has lost its meta
-- Reply: {"absent"} or {"torn"}; or {"ok", meta, its stamp, the time it has left, 1 if it has its keys}

-- @include lib/thread

refuse_replica()
local fields = redis.call("HGETALL", META)
if #fields == 0 then
  return { redis.call("EXISTS", LOG, BLOCKS, unpack(KEYS, 6)) > 0 and "torn" or "absent" }
end
local version, sealed = unpack(redis.call("HMGET", META, "version", "sealed"))
local _, events = parse_version(version or "")
local is_whole = not version or has_keys(events, sealed)
-- These fail on a key that another program has overwritten.
redis.call("XLEN", LOG)
redis.call("HLEN", BLOCKS)
return { "ok", fields, stamp_of(version), redis.call("PTTL", META), is_whole and 1 or 0 }
