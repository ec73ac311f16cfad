-- Returns a page of a thread's namespaces, each as the start of its last member and of its last marker.
--
-- KEYS, ARGV[1..6]: see lib/thread, lib/chains and lib/reading
-- ARGV[7]: where to go on, as an earlier reply gave it; "+" at first
--
-- Reply: ok, then the keys, and where to go on ("" at the end)

-- @include lib/reading

local PAGE = 256

local state, json, refusal = open_for_reading()
if not state then
  return refusal
end

-- The position of the quote that closes a member's namespace.
local function namespace_end(member)
  local at = (string.find(member, '"', 1, true) or #member) + 1
  while at < #member and string.byte(member, at) ~= 34 do
    at = at + (string.byte(member, at) == 92 and 2 or 1)
  end
  return at
end

local keys, below = {}, ARGV[7]
while below ~= "" and #keys < PAGE do
  local member = redis.call("ZREVRANGEBYLEX", INDEX, below, "-", "LIMIT", 0, 1)[1]
  below = ""
  if member then
    local namespace = string.sub(member, 1, namespace_end(member))
    keys[#keys + 1] = namespace .. id_at(member, #namespace + 1)
    below = "(" .. namespace
  end
end

return ok(state, json, keys, below)
