-- Notes that a thread of an owner has objects. See src/owners/object-list.ts. Works on a full server.
--
-- KEYS[1]: the owner's list of such threads, which has the form of an index

-- @include lib/owner-index

local thread_id = ARGV[1]

ignore_maxmemory()
-- The score always changes, so that nobody who looked at the entry before can remove it now.
return redis.call("ZADD", OWNED, score_text(math.max(clock(), (score_of(thread_id) or 0) + 1)), thread_id)
