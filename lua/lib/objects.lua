-- What meta says about a thread's objects. src/log/objects.ts describes the fields.

-- @include lib/thread

local SPARE, GIVEN_UP, DELETING = "spare:", "0", "deleting"

-- The id of the object that holds the thread.
local function stub_object()
  local object = string.match(redis.call("HGET", META, "stub") or "", "^%S+")
  return object ~= DELETING and object or nil
end

-- Gives up all of a thread's objects, so that none can be or become the thread. Returns their ids.
local function give_up_objects()
  local object, objects = stub_object(), {}
  if object then
    ignore_maxmemory()
    redis.call("HSET", META, "format", FORMAT, "stub", DELETING .. " 0 0", SPARE .. object, GIVEN_UP)
  end
  for _, field in ipairs(redis.call("HKEYS", META)) do
    if string.sub(field, 1, #SPARE) == SPARE then
      ignore_maxmemory()
      redis.call("HSET", META, field, GIVEN_UP)
      objects[#objects + 1] = string.sub(field, #SPARE + 1)
    end
  end
  return objects
end
