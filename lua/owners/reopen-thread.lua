-- Removes the mark that an erased thread leaves, so that its id can be used again.
--
-- KEYS: see lib/thread
--
-- Reply: 1 if there was a mark, else 0

-- @include lib/thread

refuse_replica()
return redis.call("HGET", META, "erased") and redis.call("UNLINK", META) or 0
