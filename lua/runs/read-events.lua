-- Returns a run with the batches of its events that follow `after`, as far as they are kept. It needs no write.
--
-- KEYS: see lib/run
-- Reply: {"ok", the run or "", batches}. A reply holds about BUDGET bytes, and the caller asks again for the rest.

-- @include runs/lib/run

local number, after = ARGV[1], tonumber(ARGV[2])
local BUDGET, AT_ONCE = 256 * 1024, 16

refuse_replica()
local text = redis.call("HGET", RUNS, "run:" .. number)
local run = text and cjson.decode(text)
local batches, room = {}, BUDGET
local is_kept = run and not (run.ended and run.keep and run.ended + run.keep <= now())
while is_kept and after < run.events and room > 0 and #batches < 256 do
  local entries = redis.call("XRANGE", EVENTS, number .. "-" .. decimal(after + 1), number, "COUNT", AT_ONCE)
  for _, entry in ipairs(entries) do
    if room > 0 then
      batches[#batches + 1] = entry[2][2]
      after, room = tonumber(string.match(entry[1], "%d+$")), room - #entry[2][2]
    end
  end
  is_kept = #entries > 0
end
return { "ok", text or "", batches }
