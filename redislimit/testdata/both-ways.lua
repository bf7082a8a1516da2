-- See steady_test.go.
local fixedTime, answered = redis.call('TIME'), false
local function run(KEYS, steady)
-- SCRIPT
end

local before = redis.call('DUMP', KEYS[1])
local reply = run(KEYS, true)
if not answered then return reply end

local function describe(value)
  if type(value) ~= 'table' then return type(value) == 'number' and string.format('%.0f', value) or tostring(value) end
  local parts = {}
  for k, v in pairs(value) do parts[#parts + 1] = k .. '=' .. describe(v) end
  table.sort(parts)
  return '{' .. table.concat(parts, ' ') .. '}'
end

local function outcome(key, text)
  local records, all = {}, redis.call('HGETALL', key)
  for i = 1, #all, 2 do records[all[i]] = cmsgpack.unpack(all[i + 1]) end
  return describe({reply = text, records = records, lease = math.floor(redis.call('PTTL', key) / 10000 + 0.5)})
end

redis.call('RESTORE', 'copy', 0, before, 'REPLACE')
local got, want = outcome(KEYS[1], reply), outcome('copy', run({'copy'}, false))
if got == want then redis.call('INCR', 'agreed') else redis.call('SET', 'difference', got .. '\nin place of\n' .. want) end
return reply
