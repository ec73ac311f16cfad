-- Cancels a run that has not ended, or with the id "" all such runs. Works on a full server.
--
-- KEYS: see lib/run
-- Reply: the run's report, or a refusal

-- @include runs/lib/run

local id, owner, how = ARGV[1], ARGV[2], ARGV[3]

ignore_maxmemory()
local refused = refusal(id, owner)
if refused then
  return refused
end
local number = summary() > 0 and number_of(id)
if id == "" then
  cancel_all(how)
elseif number then
  cancel(number, how)
end
return report(number)
