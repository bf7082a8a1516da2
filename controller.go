package atmost

import "time"

// A controller finds out how hard one key's downstream may be driven. It is a
// pure state machine: it is told the time, and knows nothing of the limiter.
//
// It has two settings. The window bounds the slots in use, and the pace bounds
// the starts per second. Both are needed, because one slot at 10 ms still sends
// 100 a second. Its life is a series of runs, each ended by a refusal and a
// pause. During a run, successes raise the settings. After it, all its
// refusals together lower one of them, once.
type controller struct {
	settings
	start int // the first window

	run  run
	last run // the latest in which anything was accepted
	step mark
	good float64 // weight that has succeeded since step

	latency     time.Duration // of recent successes
	next        instant       // of the next start
	pausedUntil instant
	refusals
	crowding crowding
	noise    noise
}

// settings are what a controller has learned.
type settings struct {
	window  float64
	full    int  // the window that was refused; 0 while the window grows freely
	trusted bool // full has explained a long run

	rate      float64       // the pace, in weight per second; 0 for none
	tooFast   float64       // the pace that was refused
	former    float64       // the pace that worked until the downstream's limit fell
	burst     float64       // the least that any run got through, so no bucket holds more
	burstTook time.Duration // how long that run lasted, if its pace was even

	cost     time.Duration // of going too far, in time
	lost     float64       // and in refusals
	patience float64       // scales the time between probes
}

// A run is the attempts from one pause to the next.
type run struct {
	id     int
	after  instant // the end of the pause before it
	began  instant
	sent   float64 // weight, less what was refused
	lost   float64 // refusals
	proven int     // the most slots in use at the start of a success
	grew   bool    // the window was raised
	steps  [2]mark // the latest changes of pace

	// As of the first refusal.
	refusedAt instant
	inFlight  int // less what was refused, so what the downstream held
	pace      float64
}

type mark struct {
	at   instant
	sent float64
}

// A departure is what a controller needs to know about an attempt that ends.
type departure struct {
	run    int
	at     instant
	weight int
	level  int // slots in use, with its own
}

// A load is a key's state at the moment that an attempt starts or ends.
type load struct {
	used    int  // slots, with those of the attempt
	backlog bool // more tasks are waiting
	ceiling int
}

// The controller's constants, in all its files, were chosen by TestSweep.
const (
	spreadGain     = 1.25   // how much faster than the window needs starts are spread
	longestSpread  = 0.05   // seconds between starts
	shortestSpread = 0.0005 // timers cannot keep a shorter one, and would cost speed

	probePauses  = 14.0  // a probe waits for as long as this many pauses,
	probeCount   = 130.0 // and for this many successes,
	fallPatience = 0.35  // or for this share of both if the limit has just fallen;
	probeEach    = 60.0  // and for this many for each refusal that it may cost
)

// memory is how long what has been learned is taken to hold without fresh news.
const memory = 5 * time.Minute

// timerSlack is how late a start may be without delaying the ones after it.
const timerSlack = time.Millisecond

func newController(start int) controller {
	return controller{start: start, settings: settings{window: float64(start), patience: 1}}
}

func seconds(s float64) time.Duration { return time.Duration(min(s, 1e9) * float64(time.Second)) }

// limit returns the slots that may be in use.
func (c *controller) limit() int {
	if r := &c.run; r.refusedAt != 0 && r.inFlight >= r.proven {
		return max(min(int(c.window), r.inFlight), 1) // as learn is likely to find
	}
	return int(c.window)
}

// hold says why an attempt of this weight must not start yet, and until when.
func (c *controller) hold(now instant, used, weight int) (Reason, instant) {
	if now < c.pausedUntil {
		return HeldByThrottle, c.pausedUntil
	}
	if c.run.refusedAt != 0 {
		c.learn()
	}
	if used > 0 && used+weight > c.limit() {
		return HeldByKey, 0
	}
	if now < c.next {
		return HeldByRate, c.next
	}
	return NotHeld, 0
}

func (c *controller) started(now instant, weight int, l load) departure {
	r := &c.run
	first := r.began == 0
	// Time in which nothing was asked says nothing about the downstream's rate.
	if idle := l.used == weight && now-max(c.next, c.crowding.at) > time.Second; first || idle {
		r.began, r.sent, r.steps = now, 0, [2]mark{{at: now}, {at: now}}
	}
	if c.next = max(c.next, now-timerSlack); first {
		c.step, c.good = mark{at: now}, 0
		// The first after a pause goes alone, for as long as a refusal takes.
		c.next = now + max(c.echo-seconds(c.gap(l)), 0)
	}
	r.sent += float64(weight)
	c.next += seconds(c.gap(l) * float64(weight))
	c.crowding.count(now, l.used-weight)
	return departure{r.id, now, weight, l.used}
}

// gap returns the seconds to leave after a start. Besides keeping the pace, it
// spreads starts while the window grows or refills: a small token bucket would
// refuse a clump, and so pass for a small limit on concurrency.
func (c *controller) gap(l load) float64 {
	growing := c.limit() >= c.full && !c.crowding.slow && c.window < float64(l.ceiling) && (c.run.id > 0 || c.window > float64(c.start))
	refilling := c.run.id > 0 && c.run.sent < c.window
	gap := min(c.latency.Seconds()/c.window/spreadGain, longestSpread)
	if gap < shortestSpread || !l.backlog || !growing && !refilling {
		gap = 0
	}
	if c.rate > 0 {
		gap = max(gap, 1/c.rate)
	}
	return gap
}

func (c *controller) succeeded(now instant, d departure, l load) {
	if c.latency == 0 {
		c.latency = now - d.at
	}
	c.latency += (now - d.at - c.latency) / 8
	c.noise.succeeded(c.window)
	stale := c.crowding.succeeded(now, d.weight, l.used, c.window, c.latency)
	if stale && c.full == 0 && c.rate == 0 && c.window < float64(l.ceiling) {
		c.window = min(c.window, float64(c.start))
	}
	r := &c.run
	if d.run != r.id || r.refusedAt != 0 {
		return
	}
	r.proven = max(r.proven, d.level)
	if d.at >= c.step.at {
		c.good += float64(d.weight)
	}
	if l.backlog {
		c.widen(now, d, l)
		c.quicken(now)
	}
}

// rested reports whether it is time to try again what was once refused.
func (c *controller) rested(now instant) bool {
	return (now-c.step.at).Seconds() >= c.patience*probePauses*c.cost.Seconds() &&
		c.good >= max(c.patience*probeCount, probeEach*c.lost)
}
