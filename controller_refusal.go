package atmost

import "time"

// This file is what a controller does about refusals. A spell is the time from
// one until the downstream accepts again.

// refusals is what a controller keeps in order to choose a pause and a cause.
type refusals struct {
	echo   time.Duration // a little over the time that a refusal takes to come back
	pause  time.Duration // for a refusal that names no wait
	spell  time.Duration // how long the downstream last went on refusing
	empty  int           // runs in a row in which nothing was accepted
	fitted int           // the last run's inFlight, if a window explained it

	before      settings // as they were during the last run
	outageUntil instant  // when a long spell will pass for an outage again
}

const (
	shortestPause = 0.06 // seconds
	longestPause  = 10 * time.Second
	spellShare    = 0.45 // of the last spell, for the first pause of the next
	leastCost     = 0.1  // seconds
	outageSeconds = 3.0

	longRounds  = 5.0  // a run is long after this many windows,
	longSeconds = 1.25 // and this much time
)

// refused ends the run and pauses, for wait if that is not zero. The refusals of
// attempts that were already on their way only sharpen the evidence.
func (c *controller) refused(now instant, d departure, l load, wait time.Duration) {
	c.crowding.restart()
	c.noise.streak = 0
	if r := &c.run; d.run == r.id {
		if r.refusedAt == 0 {
			if c.noise.excuses() {
				c.pausedUntil = max(c.pausedUntil, after(now, wait))
				return
			}
			c.endRun(now, now-d.at, l.used)
		}
		r.inFlight -= d.weight
		r.sent -= float64(d.weight)
		r.lost++
	}
	if wait == 0 {
		wait = c.pause
	}
	c.pausedUntil = max(c.pausedUntil, after(now, wait))
}

func (c *controller) endRun(now instant, took time.Duration, used int) {
	r := &c.run
	r.refusedAt, r.inFlight = now, used
	r.pace = c.window / max(c.latency, time.Microsecond).Seconds()
	if c.rate > 0 {
		r.pace = min(r.pace, c.rate)
	}
	if r.proven > 0 {
		c.endSpell(r)
	}
	c.echo = min(took*5/4, time.Second)
	switch {
	case c.empty == 0:
		c.pause = max(seconds(shortestPause), c.echo, seconds(spellShare*c.spell.Seconds()))
	case c.pause < time.Second/2: // three pauses outlast the usual window of a second
		c.pause = c.pause * 7 / 2
	default:
		c.pause = c.pause * 3 / 2
	}
	c.pause = min(c.pause, longestPause)
}

// endSpell notes that r got something through.
func (c *controller) endSpell(r *run) {
	if c.empty = 0; c.last.refusedAt != 0 {
		c.spell = r.after - c.last.refusedAt
	}
}

// learn lowers the window or the pace, whichever explains the run that ended.
func (c *controller) learn() {
	r, last := c.run, c.last
	c.run = run{id: r.id + 1, after: c.pausedUntil}
	if r.sent <= 0 {
		// Still the same spell, so what the last run got has to last longer.
		if c.empty++; last.sent > 0 && !c.wasOutage() {
			c.lost++
			c.cost = min(max(c.cost, c.pausedUntil-last.refusedAt), longestPause)
			c.rate = min(c.rate, c.paceAfter(&last))
		}
		return
	}
	c.endSpell(&r)
	c.before, c.last = c.settings, r
	c.lost, c.cost = r.lost, max(c.pausedUntil-r.refusedAt, seconds(leastCost))
	if c.burst == 0 || r.sent < c.burst {
		c.burst, c.burstTook = r.sent, 0
		if r.steps[1].at == r.began && (c.rate > 0 || !r.grew) {
			c.burstTook = r.refusedAt - r.began - c.echo
		}
	}
	switch {
	case c.noise.explains(&r):
		c.settings = newController(max(c.start, int(c.window))).settings
	case c.narrow(&r), c.wasOutage():
	default:
		c.slow(&r, &last)
	}
}

// wasOutage takes back what the last run taught if the spell after it has grown
// long, since a downstream that was down is as strong as ever afterwards. If long
// spells recur, they are a limit after all.
func (c *controller) wasOutage() bool {
	spell, r := c.pausedUntil-c.last.refusedAt, &c.last
	if spell.Seconds() < outageSeconds && (c.empty < 2 || c.before.rate > 0 || !r.isLong(c.window)) {
		return false
	}
	recurs := c.pausedUntil-spell < c.outageUntil
	if c.outageUntil = after(c.pausedUntil, memory); recurs {
		return false
	}
	c.settings, c.last = c.before, run{}
	return true
}

func (r *run) isLong(window float64) bool {
	return r.sent > longRounds*window && (r.refusedAt-r.began).Seconds() > longSeconds
}
