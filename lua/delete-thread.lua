-- Deletes a thread. Works on a full server.
--
-- KEYS, ARGV[1..2]: see lib/thread
-- ARGV[3]: "sweep" when the caller has scanned for the keys of a thread that cannot name them itself, else ""
-- ARGV[4]: the caller's lock token, or ""
--
-- Reply: {"absent"} once the thread is gone, or {"unlocked"} when the caller no longer holds the lock
-- A layout's tag is unique to one life of a thread, so a call that arrives late leaves a newer thread of that id alone.

-- @include lib/thread

local state, json, refusal = load_state()
if ARGV[4] ~= "" and redis.call("GET", LOCK) ~= ARGV[4] then
  return { "unlocked" }
elseif state and state.layout ~= ARGV[1] then
  return layout_reply(json)
elseif not state and (ARGV[3] ~= "sweep" or refusal[1] == "newer") then
  return refusal
end

for _, key in ipairs(KEYS) do
  if key ~= LOCK then
    redis.call("UNLINK", key)
  end
end
return { "absent" }
