-- The stage is a hash of pages on their way into a thread's blocks. It goes by itself if nobody takes them.

local STAGE, STAGE_MS = KEYS[6], 60000

-- One field stays, so that the key does.
local function clear_stage(kept)
  for _, name in ipairs(redis.call("HKEYS", STAGE)) do
    if name ~= kept then
      redis.call("HDEL", STAGE, name)
    end
  end
end

-- A hash that has once held a long value never returns to the compact encoding. So this makes meta anew, of what is on
-- the stage and the fields that `is_kept` picks. It keeps the time that it has left.
local function rebuild_meta(is_kept)
  local fields, left = redis.call("HGETALL", META), redis.call("PTTL", META)
  for i = 1, #fields, 2 do
    if is_kept(fields[i]) then
      redis.call("HSET", STAGE, fields[i], fields[i + 1])
    end
  end
  if left >= 0 then
    redis.call("PEXPIRE", STAGE, decimal(math.max(left, 1)))
  end
  redis.call("RENAME", STAGE, META)
end
