-- Applies one request of one member, grants what it can, and tells those concerned.
--
-- A request holds totals, never increments, so it may be applied twice. One
-- that a later request has overtaken is refused.
--
-- Every run pays for each function that is declared, so rare steps are written in place.

local TTL_MARGIN = 100000 -- so that most requests of a busy fleet need not renew the TTL

local request = readRequest()
local myField, extras = MEMBER_PREFIX .. request.member, request.extras

local function channelOf(memberID) return KEY .. ':' .. memberID end

-- applyLimits puts in force the strictest of the members' limits, or their override.
local function applyLimits(inherit)
  local wanted, wantedOfKeys = {}, {}
  state.limit, state.perKey = nil, nil
  for text in pairs(state.terms) do
    local limit, perKey, rates, ratesOfKeys = parseLimits(text)
    state.limit = min(state.limit or math.huge, limit)
    if perKey > 0 then state.perKey = min(state.perKey or math.huge, perKey) end
    strictest(wanted, rates)
    strictest(wantedOfKeys, ratesOfKeys)
  end
  local override = overrideOf('')
  wanted, state.keyRates = override and override.rates or wanted, next(wantedOfKeys) and wantedOfKeys
  if next(wanted) or next(state.rates) then windowEdits().tune(state.rates, nil, wanted, inherit) end
end

local function countLimits(member, change)
  local before = state.terms[member.terms] or 0
  state.terms[member.terms] = before + change > 0 and before + change or nil
  if before == 0 or before + change == 0 then applyLimits(false) end
end

-- keyTerms returns a value that changes with the limits that all keys have.
local function keyTerms()
  if not state.keyRates then return state.perKey end
  local ids = {}
  for id, units in pairs(state.keyRates) do ids[#ids + 1] = units .. '/' .. id end
  table.sort(ids)
  return state.perKey .. ' ' .. table.concat(ids, ' ')
end

local function removeBatch(batch)
  setCounters(batch, batch.granted, batch.granted, batch.granted)
  local member = get(batch.member)
  member.runs = member.runs - 1
  delete(batch)
end

-- scanBatches visits the saved batches of a set of members, or of all, at least once each.
local function scanBatches(members, visit)
  local cursor = '0'
  repeat
    local found
    cursor, found = unpack(redis.call('HSCAN', KEY, cursor, 'MATCH', BATCH_PREFIX .. '*', 'COUNT', 1000))
    for i = 1, #found, 2 do -- fields and values alternate
      local field = found[i]
      local owner = MEMBER_PREFIX .. string.match(field, BATCH_PREFIX .. '(.*):')
      local batch = (not members or members[owner]) and get(field)
      if batch then visit(batch) end
    end
  until cursor == '0'
end

-- reapplyPerKey applies limits that have changed, for a set of keys or for all, to the
-- batches that came before them.
local function reapplyPerKey(keys)
  local keyed = {}
  scanBatches(nil, function(batch)
    if batch.key == '' or keys and not keys[batch.key] then return end
    keyed[#keyed + 1] = batch
    if not batch.gated then
      local keySlots = keySlotsOf(batch)
      batch.gated, keySlots.used = true, keySlots.used + (batch.cleared - batch.released) * batch.weight
    end
  end)
  table.sort(keyed, function(a, b) return tonumber(a.number) > tonumber(b.number) end) -- the newest give way first
  for _, batch in ipairs(keyed) do
    local rated = keyRates and not batch.resumed and keyRates.apply(batch.key)
    if batch.granted < batch.cleared and (rated or keySlotsOf(batch).used > (slotsOfKey(batch.key) or math.huge)) then
      unclear(batch)
    end
  end
  for _, batch in ipairs(keyed) do setCounters(batch, batch.released, batch.granted, batch.asked) end
end

-- Only after a fault do members that are removed have batches to search for.
local function removeMembers(members)
  local withBatches = {}
  for _, member in ipairs(members) do withBatches[fieldOf[member]] = member.runs > 0 or nil end
  if next(withBatches) then scanBatches(withBatches, removeBatch) end
  for _, member in ipairs(members) do
    setListed(state, MEMBERS, member, false)
    countLimits(member, -1)
    delete(member)
  end
end

-- A rate or a pause may keep the hash long after the last member has gone.
local function forgetOverride()
  if not state.members then state.setLimit, state.setAt = nil, 0 end
end

-- forbidden names a command that an ACL would refuse only after others had written.
local function forbidden(channel)
  if not redis.acl_check_cmd then return end -- before Redis 7
  for _, call in ipairs({
    {'HSET', KEY, '', ''}, {'HDEL', KEY, ''}, {'HSCAN', KEY, '0'}, {'PEXPIRE', KEY, '1'},
    {'DEL', KEY}, {'PUBLISH', channel, ''}, {'SUBSCRIBE', channel},
  }) do
    local command, target = unpack(call)
    if not redis.acl_check_cmd(unpack(call)) then return command .. ' on ' .. target end
  end
end

local function join()
  local member = put(myField, {
    born = now, label = request.label, terms = request.limits, held = 0, wants = 0, runs = 0, knows = RULES_FORMAT,
  })
  setListed(state, MEMBERS, member, true)
  countLimits(member, 1)
  -- A lease that should be here is not, so others are missing too. All renew
  -- within a fifth of a lease, and their slots are kept for them.
  if request.oldExpiry > 0 and state.graceUntil + request.lease < now then
    state.graceUntil = now + floor(request.lease / 3)
  end
  return member
end

-- apply takes in what member says of one batch. It returns false if the member
-- has started claims that the server does not know it granted.
local function apply(member, joining, counts)
  local started, holding, waiting = counts.started, counts.holding, counts.waiting
  local field, released = batchField(request.member, counts.number), started - holding
  local batch = get(field)
  if holding + waiting == 0 then
    if batch then removeBatch(batch) end
    return true
  end
  if not batch then
    member.runs = member.runs + 1
    batch = put(field, {
      member = myField, number = counts.number,
      key = counts.key, weight = counts.weight, resumed = counts.resumed or nil,
      gated = counts.key ~= '' and slotsOfKey(counts.key) and true or nil,
      costs = extras and extras.costs[counts.number] or nil,
      released = released, granted = released, cleared = released, asked = released,
    })
  end
  if started > batch.granted then
    if not joining then return false end
    -- They count until they end, but those that no longer fit are told to.
    local room = fit(batch, state.used, limitInForce())
    if batch.gated then room = min(room, fit(batch, keySlotsOf(batch).used, slotsOfKey(batch.key))) end
    batch.excess = max(holding - room, 0)
  end
  if released ~= batch.released or started > batch.granted or started + waiting ~= batch.asked then -- a renewal repeats them all
    setCounters(batch, released, max(batch.granted, started), started + waiting)
  end
  rejectIfPaused(batch)
  notify(member, batch)
  return true
end

-- publish returns how many heard it.
local function publish(member, pollAfter)
  return redis.pcall('PUBLISH', channelOf(idOf(member, MEMBER_PREFIX)), encodeUpdate(member, pollAfter))
end

local function persist()
  if keyRates then
    local needed = state.members and state.rules
    for text in pairs(state.terms) do needed = needed or string.find(text, ';') end
    state.format = needed and RULES_FORMAT or PLAIN_FORMAT
  end
  local ends = max(state.keepUntil, state.members and state.leasedUntil or 0, state.rules and state.rules.ends or 0)
  if ends <= now then
    redis.call('DEL', KEY)
  else
    save()
    redis.call('PEXPIRE', KEY, string.format('%d', (ends - now) / 1000 + 1)) -- the server is slow to print a number
  end
end

local keyTermsBefore = keyTerms()
if state.sweepAt <= now then
  local expired = {}
  state.sweepAt = now + request.lease
  for _, member in ipairs(itemsOf(state, MEMBERS)) do
    if member.ends <= now then
      expired[#expired + 1] = member
    else
      state.sweepAt = min(state.sweepAt, member.ends)
    end
  end
  removeMembers(expired)
  forgetOverride()
end
-- Under the plain format, members are those of the first version that came while nobody was here.
if state.rules and (state.members and not keyRates or not state.members and state.rules.ends <= now) then
  loadRules().forget()
  applyLimits(false)
end
if state.forgotten then loadRules().sweep() end
if state.pausedUntil > now + LONGEST_PAUSE then -- set by a version with no cap
  for _, p in ipairs(itemsOf(state, PAUSES)) do p.ends = min(p.ends, now + LONGEST_PAUSE) end
  local needed = LONGEST_PAUSE
  for id in pairs(state.rates) do needed = max(needed, string.match(id, '%d+')) end
  state.pausedUntil, state.keepUntil = now + LONGEST_PAUSE, min(state.keepUntil, now + needed)
end

local me = get(myField)
if me and request.seq < me.seq then return redis.error_reply('STALE a later request came first') end
local repeated = me and request.seq == me.seq
local joining = request.epoch == 0 and not repeated

local heard = extras and extras.heard
if heard and not (state.rules and state.rules.born == heard.born and state.rules.latest >= heard.latest) then
  return redis.error_reply('FORGOTTEN the rules are not here')
end
if not keyRates and (state.rules or extras and extras.rules[1] or (joining or not me) and string.find(request.limits, ';')) then
  for _, member in ipairs(itemsOf(state, MEMBERS)) do
    if not member.knows then return redis.error_reply('OLDER ' .. member.label) end
  end
  state.format, keyRates = RULES_FORMAT, loadKeyRates()
end

if joining then
  if request.oldExpiry > 0 and request.oldExpiry <= now then
    return redis.error_reply('EXPIRED the lease has ended')
  end
  local call = forbidden(channelOf(request.member))
  if call then return redis.error_reply('NOPERM this user may not run ' .. call) end
  removeMembers({me or nil})
  me = join()
elseif not repeated and not (me and me.born == request.epoch and me.seq >= request.acked) then
  if not request.leaving then return redis.error_reply('UNKNOWN the lease is not here') end
  me = me or join()
end

local changedKeys = extras and extras.rules[1] and loadRules().take(extras.rules, repeated)
if changedKeys and next(changedKeys) then
  applyLimits(true)
  for key in pairs(changedKeys) do
    if key ~= '' then keyRates.tune(key) end
  end
  for _, member in ipairs(itemsOf(state, MEMBERS)) do notify(member) end
end
if not (joining and alone(MEMBERS, me)) then
  if keyTerms() ~= keyTermsBefore then
    reapplyPerKey()
  elseif changedKeys and next(changedKeys) then
    reapplyPerKey(changedKeys)
  end
end
if state.rules then state.rules.ends = max(state.rules.ends or 0, now + request.lease) end

me.seq, me.ends, me.backlog, me.deaf = request.seq, now + request.lease, request.backlog, nil
state.sweepAt = min(state.sweepAt, me.ends)
if me.ends > state.leasedUntil then state.leasedUntil = me.ends + TTL_MARGIN end

-- A new override has no time yet. An old one counts if the server knows of none later.
local override = request.override
if override.limit > 0 and not repeated and (override.at == UNDELIVERED or override.at > state.setAt) then
  state.setLimit, state.setAt = override.limit, override.at > 0 and override.at or max(now, state.setAt + 1)
  for _, member in ipairs(itemsOf(state, MEMBERS)) do notify(member) end
end
for _, asked in ipairs(request.pauses) do
  local p = get(PAUSE_PREFIX .. asked.key) or put(PAUSE_PREFIX .. asked.key, {ends = 0})
  p.ends = max(p.ends, now + min(asked.length, LONGEST_PAUSE))
  state.pausedUntil, state.keepUntil = max(state.pausedUntil, p.ends), max(state.keepUntil, p.ends)
  setListed(state, PAUSES, p, true)
  for _ = 1, 2 do -- two looked at for each one added, so that old ones do not pile up
    local old = get(state.pauses)
    rotate(state, PAUSES, old)
    if old.ends < now then
      setListed(state, PAUSES, old, false)
      delete(old)
    end
  end
end

if keyRates then
  local spends = extras and extras.spends or {}
  keyRates.expire(16 + 2 * (#request.batches + #spends)) -- more than can be added, and no long stall
  for _, spend in ipairs(spends) do
    keyRates.spend(request.member, spend)
    local keySlots = get(KEY_SLOTS_PREFIX .. spend.key)
    if keySlots then unpark(keySlots) end
  end
end

local heldBefore = me.held
for _, counts in ipairs(request.batches) do
  if not apply(me, joining, counts) then return redis.error_reply('UNKNOWN a grant is not here') end
end
setListed(state, LINE, me, me.queue)

-- news are the lines that only a reply has.
local news = ''
if state.rules or state.cleared then
  local lines = {''}
  if state.rules then loadRules().describe(lines, heard and heard.latest or 0, heard and heard.key) end
  for key, cleared in pairs(state.cleared or {}) do
    local p = get(PAUSE_PREFIX .. key)
    if cleared.ends <= now then
      state.cleared[key] = nil
    elseif extras and extras.paused and not (p and p.ends > now) then
      lines[#lines + 1] = 'cleared ' .. cleared.text
    end
  end
  news, state.cleared = table.concat(lines, '\n'), next(state.cleared or {}) and state.cleared
end

local reply
if request.leaving then
  reply, keyTermsBefore = encodeUpdate(me, NONE) .. news, keyTerms()
  removeMembers({me})
  if keyTerms() ~= keyTermsBefore and state.members then reapplyPerKey() end
  forgetOverride()
end

for _ = 1, keyRates and 256 or 0 do -- the rest in another request, so that the server does not stall
  local keySlots, due = keyRates.nextAlarm()
  if not keySlots or due > now then break end
  unpark(keySlots)
end

local freed = heldBefore - me.held
repeat
  local first, due = grantAll(me, freed)
  if keyRates then
    local keySlots, keyDue = keyRates.nextAlarm()
    if keySlots and not (first and due <= keyDue) then
      first, due = get(get(keySlots.parked).member), max(keyDue, now)
    end
  end
  if first and (state.alarm ~= due or state.sleeper ~= fieldOf[first]) then notify(first) end
  state.alarm, state.sleeper, freed = due, first and fieldOf[first], 0
  persist() -- before anybody hears of it

  local changed = false
  for member in pairs(updates) do
    if member ~= me then
      local listeners = publish(member, member == first and due - now or NONE)
      updates[member] = nil
      -- A member that is not listening has probably died, and would soak up
      -- every freed slot. It is out of the line until it calls, which it is
      -- asked to do in case it listens on another node.
      if listeners == 0 and member[LINE.next] then
        member.deaf, changed = true, true
        setListed(state, LINE, member, false)
        publish(member, 0)
      end
    end
  end
until not changed

if reply then return reply end
local pollAt = state.sleeper == myField and min(state.alarm, state.sweepAt) or state.sweepAt
if state.used > me.held then news = string.format('%s\nelsewhere %d', news, state.used - me.held) end
return encodeUpdate(me, me.wants > 0 and pollAt - now or NONE) .. news
