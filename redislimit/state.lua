-- Everything about a name is in one hash, so that it has one TTL, lives on one
-- Cluster node, and cannot be evicted in part. Each field is a MessagePack record.
-- Versions meet under one name, so the names of fields and attributes are fixed.
--
-- state            the one record about the whole name; its attributes are below
-- m<id>            a member: one limiter, with one lease
--   born, ends       the lease's epoch and expiry
--   seq, backlog     from its last request
--   label, terms     its process, and its encoded limits
--   held, wants      slots that it holds, and claims that wait
--   runs             how many batches it has
--   heavy            the first batch in its queue has a weight above 1, or costs
--   knows            the highest format that its version reads, if that is above 1
--   deaf             it missed a message, and is out of the line until it calls
-- r<id>:<number>   a batch: consecutive claims of a member, of one kind
--   member, number, key, weight, resumed
--   released, granted, cleared, asked    counters; see slots.lua
--   gated            it takes its key's slots
--   costs, chargedAt what its one claim takes from budgets, by name, and when it did
--   excess           holders that did not fit when its member joined again
-- k<key>           a key's slots: how many are used, and which batch was last cleared by its windows
-- w<key>           a key's windows, and when they end; see windows.lua
-- o<key>           the latest SetKey or ResetKey, or with no key SetRules; see rules.lua
-- c<id>            a receipt: the number of a member's last correction of a charge
-- x<id>:<n>        an excess: when a correction charged more, in case another takes that back
-- a<n>, e<n>       places in the heaps of keyrates.lua
-- p<key>           a pause: when it ends
-- t<id>:<index>    an entry in the log of a window; that of a key's is followed by :<key>
--
-- The first version would grant claims past budgets, keys' windows and overrides of
-- rules. While any is in force the state has RULES_FORMAT, which that version refuses.
--
-- Records are read on demand and written together by save. Scripts have no
-- rollback, so this is what keeps an error from leaving half a change behind.
--
-- Times are microseconds on the server's clock. They have 16 digits and Lua
-- prints 14, so they must never pass through .. or tostring.

local KEY = KEYS[1]
local PLAIN_FORMAT, RULES_FORMAT = 1, 2
local min, max, floor = math.min, math.max, math.floor

-- A right that is missing inside a script gives an error that is neither NOPERM nor names it.
local clock, packedState = redis.pcall('TIME'), redis.pcall('HGET', KEY, 'state')
local failure = clock.err or type(packedState) == 'table' and packedState.err
if failure then
  local denied = string.find(failure, "can't run") or string.find(failure, 'ACL failure')
  return redis.error_reply(denied and 'NOPERM this user may not run ' .. (clock.err and 'TIME' or 'HGET') or failure)
end
local now = clock[1] * 1000000 + clock[2]

local STATE_FIELD, MEMBER_PREFIX, BATCH_PREFIX = 'state', 'm', 'r'
local KEY_SLOTS_PREFIX, PAUSE_PREFIX, LOG_PREFIX, EXCESS_PREFIX = 'k', 'p', 't', 'x'
local KEY_RATES_PREFIX, OVERRIDE_PREFIX, RECEIPT_PREFIX, ALARM_PREFIX, EXPIRY_PREFIX = 'w', 'o', 'c', 'a', 'e'

-- The nils reserve room, which is cheaper than growing.
local records, fieldOf = {a = nil, b = nil, c = nil, d = nil}, {a = nil, b = nil, c = nil, d = nil}
local stored = {[STATE_FIELD] = packedState, a = nil, b = nil, c = nil}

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

-- Besides these, the state may have:
--   limit, perKey    the strictest that a member asks for
--   keyRates         likewise, the units of each key's windows, by ID
--   rules            see rules.lua
--   cleared          by key, the pauses that were ended early
--   setLimit         the override's limit
--   sleeper, alarm   the member that waits only for time, and when it is to poll
local state = packedState and cmsgpack.unpack(packedState) or {
  format = PLAIN_FORMAT,
  used = 0,       -- slots
  terms = {},     -- how many members ask for each set of limits
  rates = {},     -- see windows.lua
  setAt = 0,      -- the override's time
  sweepAt = 0,    -- no lease ends before this
  leasedUntil = 0, -- no lease ends after this
  pausedUntil = 0,
  graceUntil = 0, -- nothing is granted before this
  keepUntil = 0,  -- a rate or a pause needs the hash until then
}
if type(state) ~= 'table' or state.format ~= PLAIN_FORMAT and state.format ~= RULES_FORMAT then
  return redis.error_reply('WRONGTYPE the key was not written by this version of atmost')
end
records[STATE_FIELD], fieldOf[state] = state, STATE_FIELD
