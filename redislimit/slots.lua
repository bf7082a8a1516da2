-- Who gets slots.
--
-- A batch's counters only count up, apart from asked and cleared, which fall when
-- claims are withdrawn: released <= granted <= cleared <= asked. A claim is
-- cleared once it has its key's slots, and granted once it has the limit's too.
--
-- A key with windows has one claim cleared at a time, when they allow it, and is
-- charged on the grant. So its claims keep their order, and wait outside the line.

local updates = {} -- for each member that is due one, the set of batches that it covers
local pauseOf = {} -- by batch

local function notify(member, batch)
  updates[member] = updates[member] or {}
  if batch then updates[member][batch] = true end
end

local function requeue(batch, member)
  if batch.resumed then
    setListed(state, RESUMED, batch, batch.granted < batch.cleared)
  else
    setListed(member, QUEUE, batch, batch.granted < batch.cleared)
    setListed(state, LINE, member, member.queue and not member.deaf)
    local first = get(member.queue)
    member.heavy = first and (first.weight > 1 or first.costs ~= nil) or nil
  end
end

-- fit returns how many claims of batch there is room for. One that is heavier
-- than another member's lower limit goes alone, or it would block the line for ever.
local function fit(batch, used, limit)
  return max(floor((limit - used) / batch.weight), used == 0 and 1 or 0)
end

local function keySlotsOf(batch)
  local field = KEY_SLOTS_PREFIX .. batch.key
  return get(field) or put(field, {used = 0})
end

local function slotsOfKey(key)
  local override = state.rules and overrideOf(key)
  return override and override.slots or state.perKey
end

local function putFirst(keySlots, batch)
  setListed(keySlots, PARKED, batch, false)
  setListed(keySlots, PARKED, batch, true)
  keySlots.parked = fieldOf[batch]
end

-- unpark clears the claims that their key now has room for. Batches take turns.
local function unpark(keySlots)
  local due
  while keySlots.parked do
    local batch = get(keySlots.parked)
    local room = fit(batch, keySlots.used, slotsOfKey(batch.key) or math.huge)
    local n = min(room, alone(PARKED, batch) and batch.asked - batch.cleared or 1)
    if n == 0 then break end
    if keyRates and not batch.resumed and keyRates.apply(batch.key) then
      local ahead = get(keySlots.ahead)
      if ahead and ahead.granted < ahead.cleared then break end
      due = keyRates.heldUntil(batch)
      if due then break end
      n, keySlots.ahead = 1, fieldOf[batch]
    end
    batch.cleared, keySlots.used = batch.cleared + n, keySlots.used + n * batch.weight
    if not batch.resumed then rotate(keySlots, PARKED, batch) end
    setListed(keySlots, PARKED, batch, batch.cleared < batch.asked)
    requeue(batch, get(batch.member))
  end
  if keyRates then keyRates.setAlarm(keySlots, due) end
  if keySlots.used == 0 and not keySlots.parked then delete(keySlots) end
end

-- unclear takes their key's slots from the claims of batch that wait. setCounters must follow.
local function unclear(batch)
  local keySlots = keySlotsOf(batch)
  batch.cleared, keySlots.used = batch.granted, keySlots.used - (batch.cleared - batch.granted) * batch.weight
  putFirst(keySlots, batch)
  notify(get(batch.member), batch)
end

-- setCounters is the one place where a batch's counters are set, and all that follows from them.
local function setCounters(batch, released, granted, asked)
  local member = get(batch.member)
  asked = max(asked, granted)
  local cleared = batch.gated and min(max(batch.cleared, granted), asked) or asked
  local taken = (granted - released - batch.granted + batch.released) * batch.weight
  local takenOfKey = (cleared - released - batch.cleared + batch.released) * batch.weight
  state.used, member.held = state.used + taken, member.held + taken
  member.wants = member.wants + asked - granted - batch.asked + batch.granted
  batch.released, batch.granted, batch.cleared, batch.asked = released, granted, cleared, asked
  requeue(batch, member)
  if batch.gated then
    local keySlots = keySlotsOf(batch)
    keySlots.used = keySlots.used + takenOfKey
    setListed(keySlots, PARKED, batch, cleared < asked)
    if batch.resumed and batch[PARKED.next] then putFirst(keySlots, batch) end
    unpark(keySlots)
  end
end

-- rejectIfPaused hands batch's waiting claims back to their member if their key is paused.
local function rejectIfPaused(batch)
  local p = state.pausedUntil > now and not batch.resumed and batch.granted < batch.asked
    and get(PAUSE_PREFIX .. batch.key)
  if not p or p.ends <= now then return false end
  pauseOf[batch] = p.ends - now
  notify(get(batch.member), batch)
  setCounters(batch, batch.released, batch.granted, batch.granted)
  return true
end

-- heldByKey parks batch again if its key's windows have filled since it was cleared.
local function heldByKey(batch)
  if batch.resumed or not keyRates.apply(batch.key) or not keyRates.heldUntil(batch) then return false end
  unclear(batch)
  setCounters(batch, batch.released, batch.granted, batch.asked)
  return true
end

-- grantAll grants all that it can. If only time is in the way, it returns the
-- member that is next, and when.
--
-- Members take turns, one claim a turn. But the caller keeps slots that it has
-- just freed if it holds fewer than the member whose turn it is. That evens out
-- the shares when tasks differ in length, and saves a message. A heavy or dear
-- claim neither loses its turn nor jumps one, and it blocks the line until it fits.
--
-- steady.lua has the commonest case of this.
local function grantAll(caller, freed)
  while (state.resumed or state.line) and state.used < limitInForce() do
    local turn = not state.resumed and get(state.line)
    local keeps = turn and freed > 0 and caller.queue and caller.held < turn.held and not (caller.heavy or turn.heavy)
    local batch = get(state.resumed or keeps and caller.queue or turn.queue)
    if keeps then freed = freed - 1 end
    if not (rejectIfPaused(batch) or keyRates and heldByKey(batch)) then
      local member = get(batch.member)
      if now < state.graceUntil then return member, state.graceUntil end
      local n = fit(batch, state.used, limitInForce())
      n = min(n, turn and not alone(LINE, turn) and 1 or batch.cleared - batch.granted)
      if n == 0 then return end
      if turn then
        if next(state.rates) then
          local due
          n, due = windows().allowance(state.rates, nil, overrideOf(''), batch, n)
          if n == 0 then return member, due end
          windows().charge(state.rates, nil, batch, n)
        end
        if keyRates and keyRates.apply(batch.key) then keyRates.charge(batch) end
        batch.chargedAt = batch.costs and now
        rotate(state, LINE, turn)
      end
      setCounters(batch, batch.released, batch.granted + n, batch.asked)
      notify(member, batch)
    end
  end
end
