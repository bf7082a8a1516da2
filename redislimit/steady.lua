-- Most requests of a busy member only end some tasks and start others, under a plain
-- limit, and concern nobody else. This answers those before the functions below are
-- declared, which takes half of a run. It must leave the records and the reply exactly
-- as exchange.lua would, and change nothing if it leaves the request to that.
if #ARGV == 21 and state.format == PLAIN_FORMAT and state.sweepAt > now and state.pausedUntil <= now and state.graceUntil <= now
  and not (state.rules or state.forgotten or state.cleared or state.resumed or state.sleeper or next(state.rates)) then
  local member, seq, epoch, acked, lease, backlog, leaving, overrideLimit, overrideAt, _, _, _, _, batchCount,
    number, _, weight, _, started, holding, waiting = unpack(ARGV)
  local myField, field, ends = MEMBER_PREFIX .. member, BATCH_PREFIX .. member .. ':' .. number, now + lease
  local me = batchCount == '1' and weight == '1' and leaving == '0' and ends <= state.leasedUntil and ends >= state.sweepAt
    and (overrideLimit == '0' or overrideAt ~= '0' and overrideAt + 0 <= state.setAt) and get(myField)
  local batch = me and me.born == epoch + 0 and me.seq >= acked + 0 and me.seq < seq + 0 and not me.deaf and get(field)
  if batch and batch.granted == started + 0 and not (batch.gated or batch.resumed or batch.costs or batch.excess) then
    holding, waiting = holding + 0, waiting + 0
    local freed, line, grants = batch.granted - holding - batch.released, state.line, nil
    local room = (state.setLimit or state.limit) - state.used + freed
    if not line then -- nobody waits, and nobody will
      grants = waiting <= room and holding + waiting > 0 and waiting
    elseif me.queue == field and room == freed and waiting > freed then -- it keeps what it has freed; see grantAll
      grants = freed
      for held = me.held - freed, me.held - 1 do
        local turn = get(line)
        if turn ~= me and (turn.heavy or turn.held <= held) then grants = nil break end
        line = turn.ln
      end
    end
    if grants then
      local granted, asked = batch.granted + grants, batch.granted + waiting
      me.held, me.wants = me.held - freed + grants, me.wants + asked - granted - batch.asked + batch.granted
      me.seq, me.ends, me.backlog = seq + 0, ends, backlog + 0
      batch.released, batch.granted, batch.cleared, batch.asked = batch.released + freed, granted, asked, asked
      if grants == freed and line == state.line then
        redis.call('HSET', KEY, myField, cmsgpack.pack(me), field, cmsgpack.pack(batch))
      else
        state.used, state.line = state.used - freed + grants, line
        redis.call('HSET', KEY, myField, cmsgpack.pack(me), field, cmsgpack.pack(batch), STATE_FIELD, cmsgpack.pack(state))
      end
      local news = state.used > me.held and string.format('\nelsewhere %d', state.used - me.held) or ''
      return string.format('%s %d %d %d %d %s %d -1 0 0%s',
        epoch, ends, me.wants > 0 and state.sweepAt - now or -1, state.setLimit or 0, state.setAt, number, granted, news)
    end
  end
end
