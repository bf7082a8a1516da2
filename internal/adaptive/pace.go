package adaptive

import (
	"math"
	"time"

	"github.com/atmost/atmost/internal/rule"
)

// This file moves a controller's pace.

// For raising it.
const (
	proofBursts  = 3.7  // a pace holds once it has sent this many bursts,
	proofPauses  = 1.12 // or for as long as this many pauses,
	proofSeconds = 1.47 // each of at least this,
	proofCount   = 4.6  // but never with less than this

	crawlGap = 3.0 // seconds of rest between calls
	idlePace = 4.0 // times what all slots can send, from which a pace is dropped

	closeEnough  = 1.13 // a pace this near to tooFast is left alone until a probe
	climbStep    = 1.13 // the most that it rises by below tooFast
	leastStep    = 1.07 // and the range above
	greatestStep = 1.8
	stepPauses   = 0.74 // a step waits until it could have won this share of a pause,
	stepCount    = 2.0  // and this many successes for each refusal
)

// For lowering it.
const (
	boldness    = 0.61 // where a new pace lies between what passed and what did not,
	caution     = 49.0 // lowers boldness, for each second that a refusal takes
	usualPause  = 1.0  // seconds
	deepestCut  = 0.53
	loneCut     = 0.6  // after a refusal whose followers got through
	fewSent     = 6.0  // an epoch with less proves little,
	fewCut      = 0.25 // so it cuts no deeper than this
	sharedCut   = 0.694
	penaltyRoom = 1.7 // how much faster than what passed a penalty is taken to begin
	leastCut    = 0.9
	thrift      = 0.059 // a further cut when pauses are so short that refusals matter more
	sameLimit   = 1.25  // refused paces this near each other met one limit
	stepDoubt   = 0.42  // where tooFast lies between the mean and the last pace
)

// quicken raises the pace if it is in use and has held. It climbs towards
// tooFast, the more slowly the less there is to win, and speeds up past it.
func (c *controller) quicken(now rule.Time, l load) {
	if c.rate*c.latency.Seconds() > idlePace*float64(l.ceiling) {
		c.rate = 0
	}
	if c.rate == 0 {
		return
	}
	held := (now - c.step.at).Seconds()
	if c.good < 0.8*c.rate*(held-c.latency.Seconds()) {
		if c.good >= probeCount { // judge afresh, or a lull would count for ever
			c.newStep(now)
		}
		return
	}
	if c.good < proofCount || c.good < proofBursts*c.burst && held < proofPauses*max(c.cost.Seconds(), proofSeconds) {
		return
	}
	switch room := c.tooFast / c.rate; {
	case room < 1:
		c.rate *= min(max(1/room, leastStep), greatestStep)
	case c.rested(now) && c.former > c.rate*leastStep:
		c.rate, c.tooFast = c.former, c.former*closeEnough*0.99
	case c.rested(now):
		c.rate *= min(max(room*1.01, leastStep), greatestStep)
	case room > closeEnough && held*(room-1) >= stepPauses*c.cost.Seconds() && c.good*(room-1) >= stepCount*c.lost:
		c.rate *= min(math.Sqrt(room), climbStep)
	default:
		return
	}
	c.newStep(now)
	c.epoch.steps = [2]mark{c.epoch.steps[1], c.step}
}

// stopCrawling drops a very slow pace, which may be the doing of a task that has proved bad.
func (c *controller) stopCrawling() {
	if !c.noise.scarce && c.rate > 0 && c.rate*(crawlGap+c.latency.Seconds()) < 1 {
		c.startOver()
	}
}

// slow sets the pace after e.
func (c *controller) slow(e, last *epoch) {
	c.bracket(e, last)
	c.fitAllowance(e, last)
	if c.shared && e.lost <= 2 { // it may be another process that went too fast
		c.rate, c.tooFast = max(c.rate, sharedCut*e.pace), max(c.tooFast, e.pace)
	}
	if e.lost == 1 && e.overtaken && !e.named {
		c.rate = max(c.rate, loneCut*e.pace)
		c.tooFast = max(c.tooFast, c.rate)
	}
	if c.cost < time.Second/2 {
		c.rate /= 1 + thrift*math.Sqrt(e.lost)
	}
}

// floor returns the least pace after e. One refusal may be bad luck, or another
// client's doing, so it takes several to slow down by much.
func (c *controller) floor(e *epoch) float64 {
	if e.allowance {
		return 0
	}
	return max(deepestCut*min(c.refusals.before.rate, e.pace), e.leastPace())
}

// leastPace keeps a handful of attempts from setting a crawl.
func (e *epoch) leastPace() float64 {
	if e.accepted() < fewSent {
		return fewCut * e.pace
	}
	return 0
}

// bracket sets a pace between what is known to pass and what was refused.
func (c *controller) bracket(e, last *epoch) {
	old, bound := c.rate, c.tooFast
	c.full, c.trusted, c.tooFast = 0, false, e.pace
	c.rate = c.paceAfter(e)
	if old != e.pace {
		c.refusals.fitted = 0
		c.confirm(false)
		low, _ := c.sustained(last)
		own, _ := c.sustained(e)
		c.rate = max(c.rate, min(max(low, own), leastCut*e.pace), e.leastPace())
		return
	}
	if low, high := c.sustained(e); low > c.passed(e) {
		c.rate, c.tooFast = min(low, leastCut*old), between(high, old, stepDoubt)
	}
	c.rate = max(c.rate, c.floor(e))
	c.tooFast = max(c.tooFast, c.rate)
	sent, held := e.sent-e.steps[1].sent, (e.refusedAt - e.steps[1].at).Seconds()
	c.confirm(old > bound/sameLimit && old < bound*sameLimit)
	if sent > c.burst && held > longSeconds && c.former <= old { // it had been working
		c.former = old
	} else if old >= c.former {
		c.former = 0
	}
}

// fitAllowance is for an epoch that lasted longer than the last and got no more
// through. It met a fixed allowance, which one pause renews.
func (c *controller) fitAllowance(e, last *epoch) {
	share := e.sent / c.cost.Seconds()
	longer := e.length() - last.length()
	if e.sent <= last.sent && longer.Seconds()*share >= 2 && share < c.tooFast {
		c.rate, c.tooFast = min(c.rate, share*0.98), share*1.05
	}
}

// passed returns the rate that e achieved, counting the pause that paid for it.
// A long pause is taken for a penalty, unless it has renewed the same allowance twice.
func (c *controller) passed(e *epoch) float64 {
	pause := (c.pausedUntil - e.refusedAt).Seconds()
	if !e.allowance {
		pause = min(pause, usualPause)
	}
	return e.sent / (e.length().Seconds() + pause)
}

func (c *controller) paceAfter(e *epoch) float64 {
	// The later that refusals come, the more attempts each misjudgement costs.
	low, bold := c.passed(e), boldness/(1+caution*c.refusals.refusalLag.Seconds())
	if c.cost.Seconds() >= outageSeconds { // a penalty is too dear to risk again soon
		bold, c.tooFast = 0, min(max(c.tooFast, c.rate), penaltyRoom*low)
	}
	return min(between(low, c.tooFast, bold), leastCut*c.tooFast)
}

// sustained returns the best rate that the end of e proves, and the rate at
// which that stretch was sent. What went beyond one burst was paid for as it went.
func (c *controller) sustained(e *epoch) (low, high float64) {
	for _, m := range e.steps {
		sent, took := e.sent-m.sent, (e.refusedAt - m.at).Seconds()
		if sent <= c.burst || took <= 0 {
			continue
		}
		if paid := (sent - c.burst) / took; paid > low {
			high = min(sent/took, e.pace)
			low = min(paid, high)
		}
	}
	return low, high
}

// between returns the point that lies a share of the way from a to b, by ratio.
func between(a, b, share float64) float64 { return a * math.Pow(b/a, share) }
