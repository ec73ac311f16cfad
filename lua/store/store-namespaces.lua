-- Lists a page of the namespaces that one partition's lines name.
--
-- KEYS[1], KEYS[2]: the partition's listing and its witness
-- from, to: the range of lines, as ZRANGEBYLEX takes it
-- depth: how many labels of a namespace count. Those that differ only after them are listed once.
--
-- Reply: {expired_to, the paths with a line feed after each, where the next page starts or ""}; or a refusal

local from, to, depth = ARGV[1], ARGV[2], tonumber(ARGV[3])

-- @include store/lib/opening

-- Each namespace costs a search of its own, so a page has fewer than one of lines.
local PAGE_NAMESPACES = 250

-- The path of a line, and the bound after every line with that path.
local function path_of(line)
  local path, labels = string.match(line, "^i([^!]*)"), 0
  for stop in string.gmatch(path, "()/") do
    labels = labels + 1
    if labels == depth then
      path = string.sub(path, 1, stop)
      return path, "(i" .. path .. "\127"
    end
  end
  return path, "(i" .. path .. "!\127"
end

local page, bytes = {}, 0
while #page < PAGE_NAMESPACES and bytes < REPLY_BYTES do
  local line = redis.call("ZRANGEBYLEX", LISTING, from, to, "LIMIT", "0", "1")[1]
  if not line then
    return { expired_to, table.concat(page), "" }
  end
  local path
  path, from = path_of(line)
  page[#page + 1] = path .. "\n"
  bytes = bytes + #path
end
return { expired_to, table.concat(page), from }
