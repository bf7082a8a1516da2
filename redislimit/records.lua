-- Changing records, and the lists and limits that they hold. state.lua describes them.

local function batchField(memberID, number) return BATCH_PREFIX .. memberID .. ':' .. number end

local function put(field, record)
  records[field], fieldOf[record] = record, field
  return record
end

local function delete(record) records[fieldOf[record]] = false end

-- idOf returns a member's ID or a pause's key.
local function idOf(record, prefix) return string.sub(fieldOf[record], #prefix + 1) end

local function callInParts(command, args)
  for i = 1, #args, 1000 do -- unpack fails near 8,000
    redis.call(command, KEY, unpack(args, i, min(i + 999, #args)))
  end
end

local function save()
  local changed, deleted = {nil, nil, nil, nil, nil, nil, nil, nil}, {}
  local n = 0
  for field, record in pairs(records) do
    local packed = record and cmsgpack.pack(record)
    if packed and packed ~= stored[field] then
      changed[n + 1], changed[n + 2], n = field, packed, n + 2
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
local MEMBERS = {head = 'members', next = 'mn', prev = 'mp'} -- of state
local LINE = {head = 'line', next = 'ln', prev = 'lp'}       -- of state: members that have a queue, in turn
local RESUMED = {head = 'resumed', next = 'qn', prev = 'qp'} -- of state: batches that go ahead of the line
local PAUSES = {head = 'pauses', next = 'pn', prev = 'pp'}   -- of state
local OVERRIDES = {head = 'overrides', next = 'on', prev = 'op'} -- of state, by stamp
local FORGOTTEN = {head = 'forgotten', next = 'on', prev = 'op'} -- of state: overrides yet to be deleted
local QUEUE = {head = 'queue', next = 'qn', prev = 'qp'}     -- of a member: batches that wait only for slots
local PARKED = {head = 'parked', next = 'gn', prev = 'gp'}   -- of a key's slots: batches that wait for them

-- setListed puts item at the back of a list or takes it out, unless that is so already.
local function setListed(owner, list, item, wanted)
  local head, after, before, field = list.head, list.next, list.prev, fieldOf[item]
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
  if owner[list.head] == fieldOf[item] then owner[list.head] = item[list.next] end
end

local function alone(list, item) return item[list.next] == fieldOf[item] end

local function itemsOf(owner, list)
  local items, item = {}, get(owner[list.head])
  while item and item ~= items[1] do
    items[#items + 1] = item
    item = get(item[list.next])
  end
  return items
end

local function limitInForce() return state.setLimit or state.limit end

-- overrideOf returns the slots and rates that a key has been given, or with '' the limiter, if any.
local function overrideOf(key)
  local rule = state.rules and get(OVERRIDE_PREFIX .. key)
  return rule and rule.born == state.rules.born and rule.rates and rule
end

-- parseLimits returns the limit, the per-key limit or 0, the rates and those of each key.
local function parseLimits(text)
  local limit, perKey, rates, keyRates = string.match(text, '(%d+) (%d+)([^;]*);?(.*)')
  return tonumber(limit), tonumber(perKey), rates, keyRates
end

-- strictest lowers the units that wanted has for each window's ID to those in rates.
local function strictest(wanted, rates)
  for units, id in string.gmatch(rates, '(%d+)/(%S+)') do wanted[id] = min(wanted[id] or math.huge, units) end
  return wanted
end

