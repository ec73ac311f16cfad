-- What Redis gives a script: Lua 5.1 without files, modules or writable globals.
std = "lua51"
read_globals = { "redis", "KEYS", "ARGV", "cjson", "cmsgpack", "struct", "bit" }
not_globals = { "io", "os", "require", "module", "package", "dofile", "loadfile", "debug", "print" }
max_line_length = 120
