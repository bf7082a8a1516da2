package adaptive

import "time"

// A trial tells a limit from refusals that come at random, each of which would lower
// the pace for good. Once refusals have surprised enough, they are taken for noise and
// the pace leaps. If that gets no more through, there is a limit, and the leap is undone.
type trial struct {
	series
	before settings // the leap
	gained mark     // since then
	epochs int      // to go
	failed bool     // one has
}

// A series is the epochs since the last trial.
type series struct {
	accepted, refused float64 // of late
	stretch           mark    // what was accepted since a refusal
	passed            float64 // the best rate between two refusals, which any limit must allow
	surprises         float64
}

const (
	noiseBelow   = 0.93  // a refused pace surprises below this share of what has passed,
	faultBelow   = 1.05  // and errors are likelier to be noise
	surprise     = 0.294 // the least that it counts for, of the 1 that is needed
	mostSurprise = 0.7
	loneSurprise = 0.15 // for a lone refusal
	loneBelow    = 1.5  // below this share
	sharedDoubt  = 11.5 // stands for the 1, since the load of others surprises too

	leastStretch = 6.0
	keptSeries   = 0.609 // by each epoch before the first surprise
	mostRandom   = 1.2   // refusals for each success

	trialLeap   = 4.2
	trialGain   = 1.1 // that it must bring
	trialEpochs = 2   // since one may only have emptied a window
)

// tryNoise begins a trial if e and the epochs before it call for one.
func (c *controller) tryNoise(e *epoch) {
	// Between slow calls, a bucket that refills by drops looks just like noise.
	if e.proven == 0 && (e.excused > 0 || !e.fault && c.latency >= time.Second) {
		return
	}
	t, needed, below := &c.trial, 1.0, noiseBelow
	if c.shared {
		needed = sharedDoubt
	} else if e.fault {
		below = faultBelow
	}
	if t.surprises == 0 {
		t.accepted, t.refused = t.accepted*keptSeries, t.refused*keptSeries
	}
	if short := below - e.pace/t.passed; short > 0 {
		t.surprises += min(surprise+short, mostSurprise)
	}
	if !t.failed && !c.shared && c.rate > 0 && e.lost == 1 && e.pace < loneBelow*t.passed {
		t.surprises += loneSurprise
	}
	if t.add(e); t.surprises < needed {
		return
	}
	c.noise.expect(min(t.refused/t.accepted, mostRandom))
	t.series, t.before, t.gained, t.epochs = series{}, c.settings, mark{at: c.pausedUntil}, trialEpochs
	t.before.tooFast = max(c.tooFast, e.pace)
	c.settings = settings{
		concurrency: max(float64(c.start), c.refusals.before.concurrency),
		rate:        trialLeap * e.pace, tooFast: e.pace, burst: c.burst, cost: c.cost, lost: 1, patience: 1,
	}
}

func (s *series) add(e *epoch) {
	s.accepted, s.refused = s.accepted+max(e.accepted(), 1), s.refused+1+e.excused
	s.stretch.sent += e.accepted()
	switch {
	case s.stretch.at != 0 && s.stretch.sent >= leastStretch:
		s.passed = max(s.passed, (s.stretch.sent-1)/(e.refusedAt-s.stretch.at).Seconds())
	case s.stretch.at != 0 && (e.began-s.stretch.at).Seconds() <= outageSeconds:
		return // it is too short to tell, and goes on
	}
	s.stretch = mark{at: e.refusedAt}
}

// settled returns the settings without any leap that is still on trial.
func (c *controller) settled() settings {
	if c.trial.epochs > 0 {
		return c.trial.before
	}
	return c.settings
}

// failsTrial undoes the leap if it has gained nothing up to the end of e.
func (c *controller) failsTrial(e *epoch) bool {
	t := &c.trial
	if c.pausedUntil-t.gained.at > time.Minute+20*c.latency {
		t.epochs = 0 // by now it has proved itself
	}
	if t.epochs == 0 {
		return false
	}
	if e.accepted() > 0 {
		t.epochs, t.gained.sent = t.epochs-1, t.gained.sent+e.accepted()
	}
	if t.gained.sent/(c.pausedUntil-t.gained.at).Seconds() >= trialGain*t.before.tooFast {
		return false
	}
	c.settings, c.last, t.failed, t.epochs = t.before, epoch{}, true, 0
	c.noise.expect(0)
	return true
}
