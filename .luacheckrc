-- Scripts run in Redis's Lua 5.1. internal/store/script supplies require.
std = 'lua51'
read_globals = {'redis', 'cjson', 'KEYS', 'ARGV'}
max_line_length = 150
include_files = {'internal/**/*.lua', 'lockmgr/*.lua', 'worker/**/*.lua'}
