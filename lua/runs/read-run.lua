-- Returns a run, or the latest. It needs no write, and does not count as using the thread.
--
-- KEYS: see lib/run
-- Reply: the run's report, or a refusal

-- @include runs/lib/run

local id, owner = ARGV[1], ARGV[2]

refuse_replica()
return refusal(id, owner) or report(number_of(id))
