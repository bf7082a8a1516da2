package adaptive

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/atmost/atmost/internal/rule"
)

// This file is what a controller does about refusals. A blackout is the time from
// one until the downstream accepts again.

// refusals is what a controller keeps in order to choose a pause and a cause.
type refusals struct {
	refusalLag time.Duration // a little over the time that a refusal takes to come back
	pause      time.Duration // for a refusal that names no wait
	blackout   time.Duration // how long the downstream last went on refusing
	longest    time.Duration // and the longest that it has
	since      rule.Time     // when it began to this time
	empty      int           // epochs in a row in which nothing was accepted
	fitted     int           // the last epoch's inFlight, if a concurrency explained it
	misfits    int           // epochs in a row that no concurrency did
	recent     []flight      // the latest refused ones, each at its end

	before      settings  // as they were during the last epoch
	outageUntil rule.Time // when a long blackout will pass for an outage again
}

const (
	shortestPause = 0.059 // seconds
	longestPause  = 10 * time.Second
	blackoutShare = 0.37 // of the last blackout, for the first pause of the next
	leastCost     = 0.1  // seconds
	resumeShare   = 0.73
	resumeRoom    = 1.16
	mostRecent    = 64
	outageSeconds = 3.0
	recurRoom     = 3.0 // a blackout this many times longer than those before is no repeat

	longRounds  = 8.2  // an epoch is long after this many rounds,
	longSeconds = 0.73 // and this much time
)

// refused ends the epoch and pauses, for wait if that is not zero. The refusals of
// attempts that were already on their way only sharpen the evidence.
func (c *controller) refused(now rule.Time, f flight, l load, wait time.Duration, fault bool) {
	e := &c.epoch
	if wait == 0 && c.triesMore(f) { // that needs no pause to take back
		c.concurrency, c.trusted, c.cost, c.lost = float64(c.full-1), true, seconds(leastCost), 1
		c.newStep(now)
		return
	}
	c.queueing.restart()
	c.peers = peers{}
	if f.epoch == e.id {
		if e.refusedAt == 0 {
			c.endEpoch(now, now-f.at, l.used)
			e.fault, e.named, e.firstLost = fault, wait > 0, f.serial
		}
		e.inFlight -= f.weight
		e.sent -= float64(f.weight)
		e.lost++
	}
	// However short the named wait, the rest of the evidence is still on its way.
	c.pausedUntil = max(c.pausedUntil, rule.After(now, cmp.Or(wait, c.refusals.pause)), e.refusedAt+min(c.refusals.refusalLag, time.Second))
}

// doom notes that f was refused, so the attempts that began while it was on its
// way met a lower level than the one here.
func (c *controller) doom(now rule.Time, f flight) {
	if e := &c.epoch; f.epoch == e.id && f.serial < e.provenBy {
		e.proven = max(e.proven-f.weight, 1)
	}
	f.at = now
	c.refusals.recent = append(c.refusals.recent[max(len(c.refusals.recent)-mostRecent, 0):], f)
}

// levelOf returns the level that f met at the downstream.
func (c *controller) levelOf(f flight) int {
	for _, r := range slices.Backward(c.refusals.recent) {
		if r.at <= f.at {
			break
		}
		if r.serial < f.serial {
			f.level -= r.weight
		}
	}
	return max(f.level, f.weight)
}

// excused is for a refusal that is not put down to the load.
func (c *controller) excused(f flight) {
	if f.epoch == c.epoch.id {
		c.epoch.excused += float64(f.weight)
		if c.epoch.refusedAt != 0 {
			c.epoch.inFlight -= f.weight
		}
	}
}

// setAside is for a refusal that says nothing at all. If f went alone to test the
// downstream, the next does so in its stead.
func (c *controller) setAside(f flight) {
	if e := &c.epoch; f.epoch == e.id && e.refusedAt == 0 && e.sent == float64(f.weight) {
		e.began, e.sent, c.next = 0, 0, f.at+min(seconds(c.gap(load{})*float64(f.weight)), longestPause)
	} else {
		c.excused(f)
	}
}

func (c *controller) endEpoch(now rule.Time, took time.Duration, used int) {
	e := &c.epoch
	if c.shared { // another process may have paused this one already
		used = max(used, e.level)
	}
	e.refusedAt, e.inFlight, c.next = now, used, min(c.next, now)
	e.pace = c.concurrency / max(c.latency, time.Microsecond).Seconds()
	if c.rate > 0 {
		e.pace = min(e.pace, c.rate)
	}
	if e.proven > 0 {
		c.endBlackout(e)
	}
	if c.refusals.refusalLag = took * 5 / 4; c.refusals.empty == 0 {
		c.refusals.refusalLag = min(c.refusals.refusalLag, time.Second) // the task may just be slow
		c.refusals.since = now
	}
	switch {
	case c.refusals.empty == 0:
		c.refusals.pause = max(seconds(shortestPause), c.refusals.refusalLag, seconds(blackoutShare*c.refusals.blackout.Seconds()))
	case c.refusals.pause < time.Second/2: // three pauses outlast the usual period of a second
		c.refusals.pause = c.refusals.pause * 7 / 2
	default:
		c.refusals.pause = c.refusals.pause * 3 / 2
	}
	// A downstream that is down costs little more time than that.
	longest := time.Second + (now-c.refusals.since)/30 + c.refusals.blackout/3
	c.refusals.pause = min(c.refusals.pause, longest, longestPause)
}

// endBlackout notes that e got something through.
func (c *controller) endBlackout(e *epoch) {
	if c.refusals.empty > 0 {
		c.refusals.longest = max(c.refusals.longest, e.after-c.refusals.since)
	}
	if c.refusals.empty = 0; c.last.refusedAt != 0 {
		c.refusals.blackout = e.after - c.last.refusedAt
	}
}

// learn lowers the concurrency or the pace, whichever explains the epoch that ended.
func (c *controller) learn() {
	e, last := c.epoch, c.last
	c.epoch = epoch{id: e.id + 1, after: c.pausedUntil}
	if e.accepted() > 0 {
		c.endBlackout(&e)
	}
	if c.failsTrial(&e) {
		return
	}
	if e.accepted() <= 0 {
		// Still the same blackout, so what the last epoch got has to last longer.
		if c.refusals.empty++; last.sent > 0 && !c.wasOutage() {
			c.cost = min(max(c.cost, c.pausedUntil-last.refusedAt), longestPause)
			c.rate = min(c.rate, max(c.paceAfter(&last), c.floor(&last)))
			c.tooFast = max(c.tooFast, c.rate)
		}
		return
	}
	e.allowance = e.sent > 10 && e.length().Seconds() > longSeconds && e.pace < 0.75*last.pace && math.Abs(e.sent-last.sent) <= 1+e.sent/50
	c.refusals.before, c.last = c.settings, e
	c.lost, c.cost = e.lost, max(c.pausedUntil-e.refusedAt, seconds(leastCost))
	if c.burst == 0 || e.sent < c.burst {
		c.burst = e.sent
	}
	if !c.narrow(&e) {
		c.slow(&e, &last)
	}
	c.tryNoise(&e)
}

// wasOutage takes back what the last epoch taught if the blackout after it has grown
// long, since a downstream that was down is as strong as ever afterwards. If the load
// had just risen it may be a penalty: one that names a wait is taken to be, and
// otherwise the key resumes below the rate that it had reached.
// If long blackouts recur, they are a limit after all.
func (c *controller) wasOutage() bool {
	blackout, e, before := c.pausedUntil-c.last.refusedAt, c.last, c.refusals.before
	steady := e.isLong(c.concurrency) && e.refusedAt-e.steps[1].at > 2*time.Second
	innocent := steady || e.fault
	long := blackout.Seconds() >= outageSeconds || c.refusals.empty >= 2 && (before.rate == 0 || e.fault)
	if !long || !innocent && (e.named || blackout.Seconds() < outageSeconds) {
		return false
	}
	recurs := e.refusedAt < c.refusals.outageUntil && (!e.fault || !steady) &&
		blackout.Seconds() < outageSeconds+recurRoom*c.refusals.longest.Seconds()
	if c.refusals.outageUntil = rule.After(c.pausedUntil, memory); recurs {
		return false
	}
	if c.settings, c.last = before, (epoch{}); !innocent {
		c.rate = max(resumeShare*min(e.sent/e.length().Seconds(), e.pace), e.leastPace())
		c.tooFast, c.full, c.burst, c.cost, c.lost = c.rate*resumeRoom, 0, 0, seconds(leastCost), 1
	}
	return true
}

func (e *epoch) isLong(concurrency float64) bool {
	return e.sent > longRounds*concurrency && e.length().Seconds() > longSeconds
}
