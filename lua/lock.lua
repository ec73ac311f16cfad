-- Takes, renews or releases the lease on a thread.
--
-- KEYS[1]: the lock
-- ARGV[1]: "take", "renew" or "release"
-- ARGV[2]: the holder's token
-- ARGV[3]: the lease in ms
--
-- Reply: 1 when the token holds the lease (or did, for "release"), else 0

local holder = redis.call("GET", KEYS[1])
if holder == ARGV[2] then
  if ARGV[1] == "release" then
    return redis.call("DEL", KEYS[1])
  end
  return redis.call("PEXPIRE", KEYS[1], ARGV[3])
elseif not holder and ARGV[1] == "take" then
  redis.call("SET", KEYS[1], ARGV[2], "PX", ARGV[3])
  return 1
end
return 0
