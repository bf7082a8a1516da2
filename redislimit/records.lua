-- Everything about a name is in one hash, so that it has one TTL, lives on one
-- Cluster node, and cannot be evicted in part. Each field is a MessagePack record:
--
--   state          the limits in force, the slots in use, and the heads of lists
--   m<id>          a member: one limiter, with one lease
--   r<id>:<n>      a run: consecutive claims of a member, alike in key and weight
--   k<key>         a gate: the per-key slots of a key
--   p<key>         a pause
--   t<per>:<n>     starts in the rate window of length per
--
-- Records are read on demand and written together by save. Scripts have no
-- rollback, so this is what keeps an error from leaving half a change behind.
--
-- Times are microseconds on the server's clock. They have 16 digits and Lua
-- prints 14, so they must never pass through .. or tostring.

local KEY, FORMAT = KEYS[1], 1
local min, max, floor = math.min, math.max, math.floor

local clock = redis.call('TIME')
local now = clock[1] * 1000000 + clock[2]

local records, stored, fieldOf = {}, {}, {}

-- get returns false if there is no such record.
local function get(field)
  local record = field and records[field]
  if field and record == nil then
    local packed = redis.call('HGET', KEY, field)
    record = packed and cmsgpack.unpack(packed)
    records[field], stored[field], fieldOf[record] = record, packed, field
  end
  return record
end

local function put(field, record)
  records[field], fieldOf[record] = record, field
  return record
end

local function delete(record) records[fieldOf[record]] = false end

local function callInParts(command, args)
  for i = 1, #args, 1000 do -- unpack fails near 8,000
    redis.call(command, KEY, unpack(args, i, min(i + 999, #args)))
  end
end

local function save()
  local changed, deleted = {}, {}
  for field, record in pairs(records) do
    local packed = record and cmsgpack.pack(record)
    if packed and packed ~= stored[field] then
      changed[#changed + 1] = field
      changed[#changed + 1] = packed
    elseif not packed and stored[field] then
      deleted[#deleted + 1] = field
    end
    stored[field] = packed
  end
  callInParts('HSET', changed) -- first, because a full server refuses only a script's first write
  callInParts('HDEL', deleted)
end

-- Lists are rings of records. A list is described by three attributes: the one
-- of its owner that names the first item, and those that name an item's neighbours.
local MEMBERS = {'members', 'mn', 'mp'} -- of state
local LINE = {'line', 'ln', 'lp'}       -- of state: members that have a queue, in turn
local RESUMED = {'resumed', 'qn', 'qp'} -- of state: runs that go ahead of the line
local PAUSES = {'pauses', 'pn', 'pp'}   -- of state
local QUEUE = {'queue', 'qn', 'qp'}     -- of a member: runs that wait only for slots
local PARKED = {'parked', 'gn', 'gp'}   -- of a gate: runs that wait for it

-- enlist puts item at the back of a list or takes it out, unless that is so already.
local function enlist(owner, list, item, wanted)
  local head, after, before, field = list[1], list[2], list[3], fieldOf[item]
  if wanted and not item[after] then
    local first = get(owner[head])
    if first then
      item[after], item[before] = owner[head], first[before]
      get(first[before])[after], first[before] = field, field
    else
      owner[head], item[after], item[before] = field, field, field
    end
  elseif not wanted and item[after] then
    get(item[before])[after], get(item[after])[before] = item[after], item[before]
    if owner[head] == field then
      owner[head] = item[after] ~= field and item[after] or nil
    end
    item[after], item[before] = nil, nil
  end
end

-- rotate sends item to the back if it is first.
local function rotate(owner, list, item)
  if owner[list[1]] == fieldOf[item] then owner[list[1]] = item[list[2]] end
end

local function alone(list, item) return item[list[2]] == fieldOf[item] end

local function itemsOf(owner, list)
  local items, item = {}, get(owner[list[1]])
  while item and item ~= items[1] do
    items[#items + 1] = item
    item = get(item[list[2]])
  end
  return items
end

local state = get('state') or put('state', {
  format = FORMAT,
  used = 0,
  terms = {},     -- how many members ask for each set of limits
  rates = {},     -- by the length of the window
  setAt = 0,      -- when SetLimit was last called
  sweepAt = 0,    -- no lease ends before this
  leasedUntil = 0,
  pausedUntil = 0,
  graceUntil = 0, -- nothing is granted before this
  keepUntil = 0,  -- a rate or a pause needs the hash until then
})
if type(state) ~= 'table' or state.format ~= FORMAT then
  return redis.error_reply('WRONGTYPE the key was not written by this version of atmost')
end

local function limitInForce() return state.setLimit or state.limit end
