-- Puts new blocks in the place of the events and blocks that they hold. The log says the same afterwards, so its
-- version stays, and so does whatever was appended meanwhile. Works on a full server.
--
-- KEYS: see lib/thread; then the stage, and a key that never exists
-- Reply: {"ok"} or {"stale"}

-- @include lib/thread
-- @include lib/rehearse

local STAGE, NOTHING = KEYS[6], KEYS[7]
local expected_sealed, next_sealed, directory = ARGV[1], ARGV[2], ARGV[3]
local sealed_version = ARGV[4] -- The version after the last block.
local dropped_names, stage_token, FIRST_PAGE = ARGV[5], ARGV[6], 7

local version, sealed = unpack(redis.call("HMGET", META, "version", "sealed"))
local edition, events, digest = parse_version(version or "")
local sealed_edition, last_event, last_digest = parse_version(sealed_version)

-- After a failover the log may have other events under the same numbers.
local function has_last_event()
  if last_event == events then
    return digest == last_digest
  end
  local entry = redis.call("XRANGE", LOG, decimal(last_event), decimal(last_event))[1]
  return entry and struct.unpack(">I4", entry[2][2], 6) == last_digest
end

if edition ~= sealed_edition or not has_keys(events, sealed) then
  return { "stale" }
elseif sealed == next_sealed then
  return { "ok" }
elseif (sealed or "") ~= expected_sealed or (last_event > parse_sealed(sealed) and not has_last_event()) then
  return { "stale" }
elseif stage_token ~= "" and redis.call("HGET", STAGE, "token") ~= stage_token then
  return { "stale" }
end

ignore_maxmemory()
rehearse(NOTHING)
redis.call("HSET", BLOCKS, "directory", directory)
for name in string.gmatch(dropped_names, "%S+") do
  redis.call("HDEL", BLOCKS, name)
end
set_pages(BLOCKS, FIRST_PAGE)
for _, name in ipairs(stage_token ~= "" and redis.call("HKEYS", STAGE) or {}) do
  if name ~= "token" then
    redis.call("HSET", BLOCKS, name, redis.call("HGET", STAGE, name))
  end
end
redis.call("HSET", META, "sealed", next_sealed)
if not sealed then
  share_expiry()
end
-- A stream reserves 4 KB however little it holds.
if last_event == events then
  redis.call("UNLINK", LOG)
else
  redis.call("XTRIM", LOG, "MAXLEN", decimal(events - last_event))
end
if stage_token ~= "" then
  redis.call("UNLINK", STAGE)
end
return { "ok" }
