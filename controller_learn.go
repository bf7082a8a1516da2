package atmost

import (
	"math"
	"time"
)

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
	spellShare    = 0.45 // of the last spell, for the first pause of the next
	outageSeconds = 3.0
	leastCost     = 0.1 // seconds

	longRounds   = 5.0  // a run is long after this many windows,
	longSeconds  = 1.5  // and this much time
	formerBursts = 2.5  // a pace that sent this many bursts is worth going back to
	fallBursts   = 20.0 // and after this many, it is the limit that has changed
	fallPatience = 0.45 // a limit that fell is likely to come back

	boldness     = 0.33 // where a new pace lies between what passed and what did not
	greatestLeap = 4.0  // times what passed,
	leapFloor    = 25.0 // unless that is less than this for each pause
	leastCut     = 0.91
	unpacedDoubt = 1.25 // unpaced starts clump, so they are refused sooner
	stepDoubt    = 0.3  // where tooFast lies between the mean and the last pace
)

const longestPause = 10 * time.Second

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
		c.fitAllowance(&r, &last)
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

// narrow sets the window to what the downstream held, if it looks as if it
// would hold no more: it refused a level that it had not just been accepting.
func (c *controller) narrow(r *run) bool {
	fits := r.inFlight > 0 && r.inFlight >= r.proven
	again, fitted := fits && r.inFlight == c.fitted, c.fitted > 0
	if c.fitted = 0; fits {
		c.fitted = r.inFlight
	}
	long := c.full > 0 && r.inFlight > 0 && r.isLong(c.window)
	c.trusted = c.trusted || long
	switch {
	case fits && r.id == 0 && r.proven == 0:
		// The first starts were not spread, so this may be the size of a bucket.
		c.window = float64(r.inFlight)
		return true
	case fits && r.grew && (c.rate == 0 || again):
	case c.trusted && (fits || long || fitted && r.inFlight > 0):
	default:
		return false
	}
	if again {
		c.patience = min(2*c.patience, 4)
	} else if r.inFlight+1 < c.full {
		c.patience = fallPatience
	}
	c.window, c.full, c.rate = float64(r.inFlight), r.inFlight+1, 0
	return true
}

// slow sets a pace between what is known to pass and what was refused.
func (c *controller) slow(r, last *run) {
	old := c.rate
	c.full, c.trusted, c.tooFast = 0, false, r.pace
	c.rate = c.paceAfter(r)
	if old != r.pace {
		c.tooFast *= unpacedDoubt
		c.fitted, c.patience = 0, 1
		low, _ := c.sustained(last)
		c.rate = max(c.rate, min(low, leastCut*r.pace))
		return
	}
	if low, high := c.sustained(r); low > c.passed(r) {
		c.rate, c.tooFast = min(low, leastCut*old), between(high, old, stepDoubt)
	}
	sent, held := r.sent-r.steps[1].sent, (r.refusedAt - r.steps[1].at).Seconds()
	switch {
	case old == c.former && c.patience < 2: // not back yet
		c.patience *= 1.5
	case sent > formerBursts*c.burst && held > longSeconds && c.former <= old:
		c.former, c.patience = old, fallPatience
		if sent > fallBursts*c.burst {
			c.rate = old / 2
		}
	case old >= c.former:
		c.former, c.patience = 0, 1
	}
}

// fitAllowance is for a run that lasted longer than the last and got no more
// through. It met a fixed allowance, which one pause renews.
func (c *controller) fitAllowance(r, last *run) {
	share := r.sent / c.cost.Seconds()
	longer := (r.refusedAt - r.began) - (last.refusedAt - last.began)
	if r.sent <= last.sent && longer.Seconds()*share >= 2 && share < c.tooFast {
		c.rate, c.tooFast = min(c.rate, share*0.98), share*1.05
	}
}

// passed returns the rate that r achieved, counting the pause that paid for it.
func (c *controller) passed(r *run) float64 { return r.sent / (c.pausedUntil - r.began).Seconds() }

func (c *controller) paceAfter(r *run) float64 {
	low := c.passed(r)
	return min(between(low, c.tooFast, boldness), max(greatestLeap*low, leapFloor/max(c.cost.Seconds(), 1)), leastCut*c.tooFast)
}

// sustained returns the best rate that the end of r proves, and the rate at
// which that stretch was sent. What went beyond one burst was paid for as it went.
func (c *controller) sustained(r *run) (low, high float64) {
	for _, m := range r.steps {
		sent, took := r.sent-m.sent, (r.refusedAt - m.at).Seconds()
		if sent <= c.burst || took <= 0 {
			continue
		}
		if paid := (sent - c.burst) / max(took-c.burstTook.Seconds(), took/2); paid > low {
			high = min(sent/took, r.pace)
			low = min(paid, high)
		}
	}
	return low, high
}

// between returns the point that lies a share of the way from a to b, by ratio.
func between(a, b, share float64) float64 { return a * math.Pow(b/a, share) }
