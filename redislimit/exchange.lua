-- One exchange with one member. wire.go describes the request and the news.
--
-- A request holds totals, never increments, so it may be applied twice. One
-- that a later request has overtaken is refused.

local id, seq, born, base = 'm' .. ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])
local lease, backlog, leaving = tonumber(ARGV[5]), tonumber(ARGV[6]), ARGV[7] == '1'
local setLimit, setAt, formerEnd = tonumber(ARGV[8]), tonumber(ARGV[9]), tonumber(ARGV[10])
local label, terms, FIRST_PAUSE = ARGV[11], ARGV[12], 14
local FIRST_RUN = FIRST_PAUSE + 2 * ARGV[13]

local function channelOf(member) return KEY .. ':' .. string.sub(fieldOf[member], 2) end

-- countTerms keeps the strictest of the members' limits in force.
local function countTerms(member, change)
  local before = state.terms[member.terms] or 0
  state.terms[member.terms] = before + change > 0 and before + change or nil
  if before > 0 and before + change > 0 then return end
  state.limit, state.perKey = nil, nil
  for _, rate in pairs(state.rates) do rate.starts = nil end
  for text in pairs(state.terms) do
    local limit, perKey, rates = string.match(text, '(%d+) (%d+)(.*)')
    state.limit = min(state.limit or math.huge, limit)
    if perKey ~= '0' then state.perKey = min(state.perKey or math.huge, perKey) end
    for starts, per in string.gmatch(rates, '(%d+)/(%d+)') do
      local rate = state.rates[per] or {first = 1, last = 0, count = 0}
      state.rates[per], rate.starts = rate, min(rate.starts or math.huge, starts)
    end
  end
end

local function close(run)
  update(run, run.granted, run.granted, run.granted)
  local member = get(run.member)
  member.runs = member.runs - 1
  delete(run)
end

-- scanRuns visits the saved runs of a set of members, or of all, at least once each.
local function scanRuns(members, visit)
  local cursor = '0'
  repeat
    local page = redis.call('HSCAN', KEY, cursor, 'MATCH', 'r*', 'COUNT', 1000)
    for i = 1, #page[2], 2 do
      local run = (not members or members['m' .. string.match(page[2][i], 'r(.*):')]) and get(page[2][i])
      if run then visit(run) end
    end
    cursor = page[1]
  until cursor == '0'
end

-- regate applies a per-key limit that has changed to the runs that came before it.
local function regate()
  local keyed = {}
  scanRuns(nil, function(run)
    if run.key == '' then return end
    keyed[#keyed + 1] = run
    if not run.gated then
      local gate = gateOf(run)
      run.gated, gate.used = true, gate.used + (run.cleared - run.released) * run.weight
    end
  end)
  for _, run in ipairs(keyed) do
    local gate = gateOf(run)
    if run.granted < run.cleared and gate.used > (state.perKey or math.huge) then
      run.cleared, gate.used = run.granted, gate.used - (run.cleared - run.granted) * run.weight
      tell(get(run.member), run)
    end
    update(run, run.released, run.granted, run.asked)
  end
end

-- expel removes members. Only after a fault do they have runs to search for.
local function expel(members)
  local doomed = {}
  for _, member in ipairs(members) do doomed[fieldOf[member]] = member.runs > 0 or nil end
  if next(doomed) then scanRuns(doomed, close) end
  for _, member in ipairs(members) do
    enlist(state, MEMBERS, member, false)
    countTerms(member, -1)
    delete(member)
  end
end

-- A rate or a pause may keep the hash long after the last member has gone.
local function forgetSetLimit()
  if not state.members then state.setLimit, state.setAt = nil, 0 end
end

local function sweep()
  local expired = {}
  state.sweepAt = now + lease
  for _, member in ipairs(itemsOf(state, MEMBERS)) do
    if member.ends <= now then
      expired[#expired + 1] = member
    else
      state.sweepAt = min(state.sweepAt, member.ends)
    end
  end
  expel(expired)
  forgetSetLimit()
end

-- forbidden names a command that an ACL would refuse only after others had written.
local function forbidden(channel)
  if not redis.acl_check_cmd then return end -- before Redis 7
  for _, call in ipairs({
    {'HSET', KEY, '', ''}, {'HDEL', KEY, ''}, {'HSCAN', KEY, '0'}, {'PEXPIRE', KEY, '1'},
    {'DEL', KEY}, {'PUBLISH', channel, ''}, {'SUBSCRIBE', channel},
  }) do
    if not redis.acl_check_cmd(unpack(call)) then return call[1] .. ' on ' .. call[2] end
  end
end

local function join()
  local member = put(id, {born = now, label = label, terms = terms, held = 0, wants = 0, runs = 0})
  enlist(state, MEMBERS, member, true)
  countTerms(member, 1)
  -- A lease that should be here is not, so others are missing too. All renew
  -- within a fifth of a lease, and their slots are kept for them.
  if formerEnd > 0 and state.graceUntil + lease < now then state.graceUntil = now + floor(lease / 3) end
  return member
end

-- apply takes in what member says of one run. It returns false if the member
-- has started claims that the server does not know it granted.
local function apply(member, joining, number, key, weight, resumed, started, holding, waiting)
  local field, released = 'r' .. ARGV[1] .. ':' .. number, started - holding
  local run = get(field)
  if holding + waiting == 0 then
    if run then close(run) end
    return true
  end
  if not run then
    member.runs = member.runs + 1
    run = put(field, {
      member = id, number = number, key = key, weight = weight, resumed = resumed or nil,
      gated = key ~= '' and state.perKey and true or nil,
      released = released, granted = released, cleared = released, asked = released,
    })
  end
  if started > run.granted then
    if not joining then return false end
    -- They count until they end, but those that no longer fit are told to.
    local room = fit(run, state.used, limitInForce())
    if run.gated then room = min(room, fit(run, gateOf(run).used, state.perKey)) end
    run.excess = max(holding - room, 0)
  end
  update(run, released, max(run.granted, started), started + waiting)
  turnAway(run)
  tell(member, run)
  return true
end

local function newsFor(member, wake)
  local words = {string.format('%d %d %d %d %d', member.born, member.ends, wake, state.setLimit or 0, state.setAt)}
  for run in pairs(news[member] or {}) do
    words[#words + 1] = string.format('%s %d %d %d %d', run.number, run.granted,
      run.cleared < run.asked and run.cleared or -1, run.excess or 0, pauseOf[run] or 0)
  end
  return table.concat(words, ' ')
end

local function persist()
  local ends = state.members and max(state.leasedUntil, state.keepUntil) or state.keepUntil
  if ends <= now then
    redis.call('DEL', KEY)
  else
    save()
    redis.call('PEXPIRE', KEY, floor((ends - now) / 1000) + 1)
  end
end

local perKeyBefore = state.perKey
if state.sweepAt <= now then sweep() end

local me = get(id)
if me and seq < me.seq then return redis.error_reply('STALE a later request came first') end
local repeated = me and seq == me.seq
local joining = born == 0 and not repeated
if joining then
  if formerEnd > 0 and formerEnd <= now then return redis.error_reply('EXPIRED the lease has ended') end
  local call = forbidden(KEY .. ':' .. ARGV[1])
  if call then return redis.error_reply('NOPERM this user may not run ' .. call) end
  expel({me or nil})
  me = join()
elseif not repeated and not (me and me.born == born and me.seq >= base) then
  if not leaving then return redis.error_reply('UNKNOWN the lease is not here') end
  me = me or join()
end

if state.perKey ~= perKeyBefore and not (joining and alone(MEMBERS, me)) then regate() end

me.seq, me.ends, me.backlog, me.deaf = seq, now + lease, backlog, nil
state.sweepAt, state.leasedUntil = min(state.sweepAt, me.ends), max(state.leasedUntil, me.ends)

-- A new SetLimit has no time yet. An old one counts if the server knows of none later.
if setLimit > 0 and not repeated and (setAt == 0 or setAt > state.setAt) then
  state.setLimit, state.setAt = setLimit, setAt > 0 and setAt or max(now, state.setAt + 1)
  for _, member in ipairs(itemsOf(state, MEMBERS)) do tell(member) end
end
for i = FIRST_PAUSE, FIRST_RUN - 1, 2 do pause(ARGV[i], tonumber(ARGV[i + 1])) end

local heldBefore = me.held
for i = FIRST_RUN, #ARGV, 7 do
  if not apply(me, joining, ARGV[i], ARGV[i + 1], tonumber(ARGV[i + 2]), ARGV[i + 3] == '1',
      tonumber(ARGV[i + 4]), tonumber(ARGV[i + 5]), tonumber(ARGV[i + 6])) then
    return redis.error_reply('UNKNOWN a grant is not here')
  end
end
enlist(state, LINE, me, me.queue)

local reply
if leaving then
  reply, perKeyBefore = newsFor(me, -1), state.perKey
  expel({me})
  if state.perKey ~= perKeyBefore and state.members then regate() end
  forgetSetLimit()
end

local freed = heldBefore - me.held
repeat
  local first, due = schedule(me, freed)
  if first and (state.alarm ~= due or state.sleeper ~= fieldOf[first]) then tell(first) end
  state.alarm, state.sleeper, freed = due, first and fieldOf[first], 0
  persist() -- before anybody hears of it

  local changed = false
  for member in pairs(news) do
    if member ~= me then
      local heard = redis.pcall('PUBLISH', channelOf(member), newsFor(member, member == first and due - now or -1))
      news[member] = nil
      -- A member that is not listening has probably died, and would soak up
      -- every freed slot. It is out of the line until it calls, which it is
      -- asked to do in case it listens on another node.
      if heard == 0 and member.ln then
        member.deaf, changed = true, true
        enlist(state, LINE, member, false)
        redis.pcall('PUBLISH', channelOf(member), newsFor(member, 0))
      end
    end
  end
until not changed

if reply then return reply end
local wakeAt = state.sleeper == id and min(state.alarm, state.sweepAt) or state.sweepAt
return newsFor(me, me.wants > 0 and wakeAt - now or -1)
