-- Who gets slots.
--
-- A run's counters only count up, apart from asked and cleared, which fall when
-- claims are withdrawn: released <= granted <= cleared <= asked. A claim is
-- cleared once it has its key's slots, and granted once it has the limit's too.

local news = {} -- for each member that has any, the set of runs that it concerns
local pauseOf = {} -- by run

local function tell(member, run)
  news[member] = news[member] or {}
  if run then news[member][run] = true end
end

local function queue(run, member)
  if run.resumed then
    enlist(state, RESUMED, run, run.granted < run.cleared)
  else
    enlist(member, QUEUE, run, run.granted < run.cleared)
    enlist(state, LINE, member, member.queue and not member.deaf)
    member.heavy = member.queue and get(member.queue).weight > 1 or nil
  end
end

-- fit returns how many claims of run there is room for. One that is heavier
-- than another member's lower limit goes alone, or it would block the line for ever.
local function fit(run, used, limit)
  return max(floor((limit - used) / run.weight), used == 0 and 1 or 0)
end

local function gateOf(run) return get('k' .. run.key) or put('k' .. run.key, {used = 0}) end

local function openGate(gate)
  while gate.parked do
    local run = get(gate.parked)
    local n = min(fit(run, gate.used, state.perKey or math.huge), alone(PARKED, run) and run.asked - run.cleared or 1)
    if n == 0 then return end
    run.cleared, gate.used = run.cleared + n, gate.used + n * run.weight
    rotate(gate, PARKED, run)
    enlist(gate, PARKED, run, run.cleared < run.asked)
    queue(run, get(run.member))
  end
  if gate.used == 0 then delete(gate) end
end

-- update is the one place where a run's counters are set, and all that follows from them.
local function update(run, released, granted, asked)
  local member = get(run.member)
  asked = max(asked, granted)
  local cleared = run.gated and min(max(run.cleared, granted), asked) or asked
  local taken = (granted - released - run.granted + run.released) * run.weight
  local takenOfKey = (cleared - released - run.cleared + run.released) * run.weight
  state.used, member.held = state.used + taken, member.held + taken
  member.wants = member.wants + asked - granted - run.asked + run.granted
  run.released, run.granted, run.cleared, run.asked = released, granted, cleared, asked
  queue(run, member)
  if run.gated then
    local gate = gateOf(run)
    gate.used = gate.used + takenOfKey
    enlist(gate, PARKED, run, cleared < asked)
    if run.resumed and run.gn then gate.parked = fieldOf[run] end
    openGate(gate)
  end
end

local function pause(key, length)
  local p = get('p' .. key) or put('p' .. key, {ends = 0})
  p.ends = max(p.ends, now + length)
  state.pausedUntil, state.keepUntil = max(state.pausedUntil, p.ends), max(state.keepUntil, p.ends)
  enlist(state, PAUSES, p, true)
  for _ = 1, 2 do -- two looked at for each one added, so that old ones do not pile up
    local old = get(state.pauses)
    rotate(state, PAUSES, old)
    if old.ends < now then
      enlist(state, PAUSES, old, false)
      delete(old)
    end
  end
end

-- turnAway hands run's waiting claims back to their member if their key is paused.
local function turnAway(run)
  local p = state.pausedUntil > now and not run.resumed and run.granted < run.asked and get('p' .. run.key)
  if not p or p.ends <= now then return false end
  pauseOf[run] = p.ends - now
  tell(get(run.member), run)
  update(run, run.released, run.granted, run.granted)
  return true
end

-- allowance returns how many of n starts the rates allow, and if none, when to ask again.
local function allowance(n)
  local due = 0
  for per, rate in pairs(state.rates) do
    local spare = 2 -- forgotten beyond need, so that the log shrinks without a long stall
    while rate.starts and rate.count > 0 and (spare > 0 or rate.count + n > rate.starts) do
      local oldest = get('t' .. per .. ':' .. rate.first)
      if oldest[1] + per > now then
        if rate.count >= rate.starts then due = max(due, oldest[1] + per) end
        break
      end
      rate.first, rate.count, spare = rate.first + 1, rate.count - oldest[2], spare - 1
      delete(oldest)
    end
    if rate.starts then n = max(min(n, rate.starts - rate.count), 0) end
  end
  return n, due
end

local function spend(n)
  for per, rate in pairs(state.rates) do
    if rate.starts then
      rate.last, rate.count = rate.last + 1, rate.count + n
      put('t' .. per .. ':' .. rate.last, {now, n})
      state.keepUntil = max(state.keepUntil, now + per)
    end
  end
end

-- schedule grants all that it can. If only time is in the way, it returns the
-- member that is next, and when.
--
-- Members take turns, one claim a turn. But the caller keeps slots that it has
-- just freed if it holds fewer than the member whose turn it is. That evens out
-- the shares when tasks differ in length, and saves a message. A heavy claim
-- neither loses its turn nor jumps one, and it blocks the line until it fits.
local function schedule(caller, freed)
  while (state.resumed or state.line) and state.used < limitInForce() do
    local turn = not state.resumed and get(state.line)
    local keeps = turn and freed > 0 and caller.queue and caller.held < turn.held and not (caller.heavy or turn.heavy)
    local run = get(state.resumed or keeps and caller.queue or turn.queue)
    if keeps then freed = freed - 1 end
    if not turnAway(run) then
      local member = get(run.member)
      if now < state.graceUntil then return member, state.graceUntil end
      local n = fit(run, state.used, limitInForce())
      n = min(n, turn and not alone(LINE, turn) and 1 or run.cleared - run.granted)
      if n == 0 then return end
      if turn then
        local due
        n, due = allowance(n)
        if n == 0 then return member, due end
        spend(n)
        rotate(state, LINE, turn)
      end
      update(run, run.released, run.granted + n, run.asked)
      tell(member, run)
    end
  end
end
