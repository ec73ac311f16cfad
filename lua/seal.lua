-- Puts new blocks in the place of the events and blocks that they hold. The log says the same afterwards, so its
-- version stays, and so does whatever was appended meanwhile. Works on a full server.
--
-- KEYS: see lib/thread; then the stage
-- Reply: {"ok"}; {"stale"}; or {"behind"} when the log has gone past `most_events`

-- @include lib/thread

local STAGE = KEYS[6]
local expected_sealed, next_sealed, directory = ARGV[1], ARGV[2], ARGV[3]
local sealed_version = ARGV[4] -- The version after the last block.
local most_events, dropped_names, stage_token, FIRST_PAGE = tonumber(ARGV[5]), ARGV[6], ARGV[7], 8

local version, sealed, expires = unpack(redis.call("HMGET", META, "version", "sealed", "expires"))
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

if edition == sealed_edition and events > (most_events or events) then
  return { "behind" }
elseif edition ~= sealed_edition or not has_keys(version, sealed) then
  return { "stale" }
elseif sealed == next_sealed then
  return { "ok" }
elseif (sealed or "") ~= expected_sealed or (last_event > parse_sealed(sealed) and not has_last_event()) then
  return { "stale" }
elseif stage_token ~= "" and redis.call("HGET", STAGE, "token") ~= stage_token then
  return { "stale" }
end

-- An ACL may refuse a command midway. So each that the swap needs has been used before it, and the log is trimmed last.
local staged = stage_token ~= "" and redis.call("HKEYS", STAGE) or {}
ignore_maxmemory()
redis.call("HSET", BLOCKS, "directory", directory, unpack(ARGV, FIRST_PAGE))
for _, name in ipairs(staged) do
  if name ~= "token" then
    redis.call("HSET", BLOCKS, name, redis.call("HGET", STAGE, name))
  end
end
redis.call("HSET", META, "sealed", next_sealed)
for name in string.gmatch(dropped_names, "%S+") do
  redis.call("HDEL", BLOCKS, name)
end
if expires and not sealed then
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
