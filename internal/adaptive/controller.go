package adaptive

import (
	"time"

	"github.com/atmost/atmost/internal/rule"
)

// A controller finds out how hard one key's downstream may be driven. It is a
// pure state machine: it is told the time, and knows nothing of the limiter.
//
// It has two settings. The concurrency bounds the slots in use, and the pace bounds
// the starts per second. Both are needed, because one slot at 10 ms still sends
// 100 a second. Its life is a series of epochs, each ended by a refusal and a
// pause. During an epoch, successes raise the settings. After it, all its
// refusals together lower one of them, once.
type controller struct {
	settings
	start  int  // the first concurrency
	shared bool // other processes have been seen to use the limit, so what is left keeps changing

	epoch epoch
	last  epoch // the latest in which anything was accepted
	step  mark
	good  float64 // weight that has succeeded since step

	latency     time.Duration // of recent successes
	next        rule.Time     // of the next start
	backlog     bool          // at the latest success
	pausedUntil rule.Time
	refusals    refusals
	queueing    queueing
	noise       noise
	trial       trial
	peers       peers
}

// settings are what a controller has learned.
type settings struct {
	concurrency float64
	full        int  // the concurrency that was refused; 0 while the concurrency grows freely
	trusted     bool // full has explained a long epoch

	rate    float64 // the pace, in weight per second; 0 for none
	tooFast float64 // the pace that was refused
	former  float64 // the pace that worked until the downstream's limit fell
	burst   float64 // the least that any epoch got through, so no bucket holds more

	cost     time.Duration // of going too far, in time
	lost     float64       // and in refusals
	patience float64       // scales the time between probes
}

// An epoch is the attempts from one pause to the next.
type epoch struct {
	id        int
	after     rule.Time // the end of the pause before it
	began     rule.Time
	sent      float64 // weight, less what was refused
	lost      float64 // refusals
	level     int     // slots in use at the latest start
	excused   float64 // of sent, what was refused all the same
	proven    int     // the most slots in use at the start of a success
	provenBy  int64   // that attempt
	grew      bool    // the concurrency was raised
	allowance bool    // it got as many through as the one before
	steps     [2]mark // the latest changes of pace

	// As of the first refusal.
	refusedAt rule.Time
	inFlight  int // less what was refused, so what the downstream held
	pace      float64
	fault     bool  // it was no plain refusal, and may have been an outage
	named     bool  // it named a wait
	firstLost int64 // its attempt
	overtaken bool  // a later one has succeeded
}

// accepted returns the weight that the downstream took.
func (e *epoch) accepted() float64 { return e.sent - e.excused }

// length is for an epoch that has ended.
func (e *epoch) length() time.Duration { return e.refusedAt - e.began }

type mark struct {
	at   rule.Time
	sent float64
}

// A flight is what a controller needs to know about an attempt that ends.
type flight struct {
	serial int64
	epoch  int
	at     rule.Time
	weight int
	level  int // slots in use, with its own
}

// A load is a key's state at the moment that an attempt starts or ends.
type load struct {
	used    int  // slots, with those of the attempt
	backlog bool // more tasks are waiting
	ceiling int

	here, elsewhere int // slots of all keys, in this process and in the others
}

// The controller's constants, in all its files, were chosen by TestSweep.
const (
	spreadGain     = 1.15   // how much faster than the concurrency needs starts are spread
	longestSpread  = 0.072  // seconds between starts
	shortestSpread = 0.0005 // timers cannot keep a shorter one, and would cost speed

	probePauses = 24.0  // a probe waits for as long as this many pauses,
	probeCount  = 170.0 // and for this many successes,
	probeEach   = 180.0 // or this many for each refusal that it may cost,
	mostLost    = 6.0   // of which there are no more than these.

	leastPatience = 0.31 // scales those,
	timePatience  = 0.42 // but the time by no less than this
	mostPatience  = 4.5
	patienceGain  = 2.2

	peerCost = 2.8 // scales the cost while other processes probe too

	probeRest  = 21.0 // a probe goes anyway after this many pauses,
	restFloor  = 0.46 // each of at least this many seconds
	restRounds = 3.0  // and rounds,
	probeLeast = 58.0 // and after this many successes
)

// memory is how long what has been learned is taken to hold without fresh news.
const memory = 5 * time.Minute

// timerSlack is how late a start may be without delaying the ones after it.
const timerSlack = time.Millisecond

func newController(start int) controller {
	return controller{start: start, settings: newSettings(float64(start))}
}

func newSettings(concurrency float64) settings {
	return settings{concurrency: concurrency, patience: 1}
}

// startOver forgets the settings, and what they rest on.
func (c *controller) startOver() {
	c.settings, c.last, c.trial = newSettings(min(c.concurrency, float64(c.start))), epoch{}, trial{}
	c.refusals.blackout = 0
}

func seconds(s float64) time.Duration { return time.Duration(min(s, 1e9) * float64(time.Second)) }

// answerTime returns how long it takes until a success is late.
func (c *controller) answerTime() time.Duration { return time.Second + 2*c.latency }

// limit returns the slots that may be in use.
func (c *controller) limit() int { return int(c.concurrency) }

// hold says why an attempt of this weight must not start yet, and until when.
func (c *controller) hold(now rule.Time, used, weight int) rule.Hold {
	if now < c.pausedUntil {
		return rule.Hold{Reason: rule.ByThrottle, Until: c.pausedUntil}
	}
	if c.epoch.refusedAt != 0 {
		c.learn()
	}
	if used > 0 && used+weight > c.limit() {
		return rule.Hold{Reason: rule.ByKey}
	}
	if now < c.next {
		return rule.Hold{Reason: rule.ByRate, Until: c.next}
	}
	return rule.Hold{}
}

func (c *controller) started(now rule.Time, weight int, l load) {
	e := &c.epoch
	c.shared = c.shared || l.elsewhere > 0
	first := e.began == 0
	var idle time.Duration
	if l.used == weight {
		idle = now - max(c.next, c.queueing.at)
	}
	// Time in which nothing was asked says nothing about the downstream's rate.
	if first || idle > longestPause || idle > time.Second && !c.backlog {
		e.began, e.sent, e.excused, e.steps = now, 0, 0, [2]mark{{at: now}, {at: now}}
	} else if idle > time.Second/2 && c.shared && c.backlog && c.full == 0 && c.rate == 0 {
		// Another process was told to wait, so the downstream is full.
		c.concurrency, c.cost = float64(max(e.proven, 1)), max(c.cost, idle)
		c.full = c.limit() + 1
	}
	if first || idle > time.Second/2 {
		c.newStep(now)
	}
	// The first after a pause goes alone, for as long as a refusal takes, unless it is
	// clear that the downstream is up and that the task is not the trouble.
	sure := c.last.overtaken && c.refusals.empty == 0 && c.noise.bad == 0 && e.id > 1
	if c.next = max(c.next, now-timerSlack); first && !sure {
		c.next = now + max(c.refusals.refusalLag-seconds(c.gap(l)), 0)
	}
	e.sent, e.level = e.sent+float64(weight), l.used
	c.next += min(seconds(c.gap(l)*float64(weight)), memory)
	c.queueing.count(now, l.used-weight)
}

// gap returns the seconds to leave after a start. Besides keeping the pace, it
// spreads starts while the concurrency grows or refills: a small token bucket would
// refuse a clump, and so pass for a small limit on concurrency.
func (c *controller) gap(l load) float64 {
	growing := c.limit() >= c.full && !c.queueing.slow && c.concurrency < float64(l.ceiling) && (c.epoch.id > 0 || c.concurrency > float64(c.start))
	refilling := c.epoch.id > 0 && c.epoch.sent < c.concurrency
	gap := min(c.latency.Seconds()/c.concurrency/spreadGain, longestSpread)
	if c.full > 0 { // a probe for one more gains nothing by haste
		gap = min(gap*spreadGain, longestSpread)
	}
	if gap < shortestSpread || !l.backlog || !growing && !refilling {
		gap = 0
	}
	if c.rate > 0 {
		gap = max(gap, 1/c.rate)
	}
	return gap
}

func (c *controller) succeeded(now rule.Time, f flight, l load) {
	if c.backlog = l.backlog; c.latency == 0 {
		c.latency = now - f.at
	}
	c.latency += (now - f.at - c.latency) / 8
	c.noise.succeeded(c.concurrency)
	stale := c.queueing.succeeded(now, f.weight, l.used, c.concurrency, c.latency)
	if stale && c.full == 0 && c.rate == 0 && c.concurrency < float64(l.ceiling) {
		c.concurrency = min(c.concurrency, float64(c.start))
	}
	e := &c.epoch
	if f.epoch != e.id || e.refusedAt != 0 {
		e.overtaken = e.overtaken || f.epoch == e.id && f.serial > e.firstLost
		return
	}
	if f.level = c.levelOf(f); f.level >= e.proven {
		e.proven, e.provenBy = f.level, f.serial
	}
	if c.held(f); l.backlog {
		c.inherit(now, l)
		c.widen(now, f, l)
		c.quicken(now, l)
	}
}

// newStep begins the count for the present settings afresh.
func (c *controller) newStep(now rule.Time) { c.step, c.good = mark{now, c.epoch.sent}, 0 }

// held counts f in favor of the present settings.
func (c *controller) held(f flight) {
	if f.at >= c.step.at {
		c.good += float64(f.weight)
	}
}

// confirm makes probes rarer while they find the same limit, and frequent once it has moved.
func (c *controller) confirm(same bool) {
	if c.patience = min(patienceGain*c.patience, mostPatience); !same {
		c.patience = leastPatience
	}
}

// rested reports whether it is time to try again what was once refused.
func (c *controller) rested(now rule.Time) bool {
	cost := min(c.cost.Seconds(), outageSeconds)
	if c.peers.present() {
		cost *= peerCost
	}
	held := (now - c.step.at).Seconds()
	busy, haste := min(held, (now-c.epoch.began).Seconds()), min(c.patience, 1)
	rest := probeRest * max(cost*max(haste, timePatience), haste*restFloor, haste*restRounds*c.latency.Seconds())
	if c.good >= haste*probeLeast && busy >= rest {
		return true
	}
	return held >= max(c.patience, timePatience)*probePauses*cost && c.good >= c.patience*max(probeCount, probeEach*min(c.lost, mostLost))
}
