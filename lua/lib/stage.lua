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
