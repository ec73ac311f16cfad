-- Has the workers look at a thread soon. It goes ahead of a new run, so that they find one whose caller has crashed.
--
-- KEYS: see lib/run-index

-- @include runs/lib/run-index

local id, delay_ms = ARGV[1], tonumber(ARGV[2])

look_in(delay_ms, id)
return 1
