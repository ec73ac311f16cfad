-- Swaps in a log that was built aside, if the thread is as the caller expects.
--
-- KEYS: see lib/thread; then the stage, the migration status, a key that never exists, and any that go with the old log
-- Reply: {"ok"}; {"stale"}, {"erased"} or {"unlocked"};
--   {"running"} when a run is under way, and the caller has not carried its mark over (see src/log/mark.ts);
--   {"behind"} when only events have been added. Appends are then held for a moment, so that the caller can catch up.

-- @include lib/objects
-- @include lib/rehearse
-- @include lib/stage

local MOVED, NOTHING, FIRST_OLD_KEY = KEYS[7], KEYS[8], 9
local terms = cjson.decode(ARGV[1]) -- See `Replacing` in src/log/replace.ts.
local next_version, next_sealed, directory, FIRST_PAGE = ARGV[2], ARGV[3], ARGV[4], 5

local version, erased = unpack(redis.call("HMGET", META, "version", "erased"))
local edition = parse_version(version or "")

local function has_expected_fields()
  for name, value in pairs(terms.expect) do
    if (redis.call("HGET", META, name) or "") ~= value then
      return false
    end
  end
  return not terms.migration or (redis.call("GET", MOVED) or "") == terms.migration.from
end

if erased then
  return { "erased" }
elseif edition == parse_version(next_version) then
  -- This is a repeat, or another caller has brought the same log back. A write, so that a WAIT after it covers that.
  ignore_maxmemory()
  redis.call("HSET", META, "version", version)
  if redis.call("HGET", STAGE, "token") == terms.token then
    redis.call("UNLINK", STAGE)
  end
  return { "ok" }
elseif not passes_lock(terms.lockToken) then
  return { "unlocked" }
elseif not terms.fields.mark and redis.call("HGET", META, "mark") then
  return { "running" }
elseif not has_expected_fields() or (terms.isStaged and redis.call("HGET", STAGE, "token") ~= terms.token) then
  return { "stale" }
elseif stamp_of(version) ~= terms.stamp then
  if terms.holdMs == 0 or not edition or edition ~= parse_version(terms.stamp) then
    return { "stale" }
  end
  ignore_maxmemory()
  redis.call("HSET", META, "hold", decimal(now() + terms.holdMs), "holder", terms.token)
  return { "behind" }
end

if terms.freesMemory then
  ignore_maxmemory()
end
rehearse(NOTHING)
-- The new blocks are put together on the stage, so that whatever refuses a write does so before the thread changes.
redis.call("HSET", STAGE, "directory", directory)
redis.call("PEXPIRE", STAGE, STAGE_MS)
if terms.isStaged then
  redis.call("HDEL", STAGE, "token")
else
  clear_stage("directory")
end
set_pages(STAGE, FIRST_PAGE)
redis.call("RENAME", STAGE, BLOCKS)

local object = stub_object()
redis.call("HSET", META, "format", FORMAT, "version", next_version, "sealed", next_sealed)
redis.call("HDEL", META, "hold", "holder", "stub")
for name, value in pairs(terms.fields) do
  if value == "" then
    redis.call("HDEL", META, name)
  else
    redis.call("HSET", META, name, value)
  end
end
if object then
  redis.call("HSET", META, SPARE .. object, decimal(now()), "returned", decimal(now()))
end
if #KEYS >= FIRST_OLD_KEY then
  -- The meta of an older format has held long values. It may also have pins, whose names are not text.
  rebuild_meta(function(name)
    return string.sub(name, 1, 4) ~= "pin:"
  end)
end
if redis.call("HGET", META, "updated") == false then
  redis.call("HSET", META, "updated", decimal(now()))
end
if terms.migration and terms.migration.to ~= "" then
  redis.call("SET", MOVED, terms.migration.to)
end
if terms.defaultTtl then
  local ms = tonumber(redis.call("HGET", META, "ttl")) or terms.defaultTtl
  renew(redis.call, ms, ms == 0)
else
  share_expiry()
end
redis.call("UNLINK", LOG, unpack(KEYS, FIRST_OLD_KEY))
return { "ok" }
