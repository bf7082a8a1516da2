package adaptive

import (
	"time"

	"github.com/atmost/atmost/internal/rule"
)

// This file decides whose fault a refusal is. A task that is refused and then
// succeeds shows that it was the downstream's; one that is refused again while
// others succeed, that it is its own. Until either is known, the downstream is
// blamed for all but the noise that it has shown before.

// evidence is what the successes and refusals of a key have shown.
type evidence struct {
	newest     int64     // the latest attempt that has succeeded
	newestAt   rule.Time // when it began
	recovered  rule.Time // when a task that had been refused last did
	undo       *undo     // of the refusals since then
	recoveries float64   // recent successes of tasks that had been refused
	unluckiest float64   // the most strikes of a recent task that then succeeded
	crowd      float64   // the largest Flight.Crowd of a recent success
	fresh      int64     // the latest first attempt that has been refused
	freshAt    rule.Time // when one last was
	streak     streak
	denials    denials

	// Since the downstream last seemed well:
	blamed    int64     // the key's latest attempt when the downstream was first blamed, or 0
	probed    int64     // and when it last was
	since     rule.Time // from when tasks have been waited for
	promised  rule.Time // the end of the long wait that it named
	strikes   int       // of all tasks
	changed   bool      // a task has been refused in another way than before, as by an outage
	spared    bool      // tasks have been given up, and the next were granted the whole time again
	stubborn  bool      // the task that was last blamed on it had sat out a named wait
	witnesses int       // the tasks that it refused
	probes    int       // the refusals of attempts that each began after the one before
	turns     turns
}

const (
	credibleWait   = 3100 * time.Millisecond // 3 s and jitter, on one task's word; eight times more for each probe
	dearWait       = time.Second             // too long to sit out just for evidence
	sparsest       = 15 * time.Second        // between the attempts of a task that is one of few
	mostExcuses    = 8                       // of one task, with no success between
	fewTasks       = 8
	presumedRounds = 2 // before the next attempt, by when any overload has shown
)

// answered notes that a got through, if only to be denied.
func (r *Rule) answered(now rule.Time, a *rule.Attempt, denied bool) {
	e, f, h := &r.evidence, &a.History.Flight, &a.History.Refusals
	e.newest, e.newestAt, r.abandoned = max(e.newest, f.Serial), max(e.newestAt, f.Started), 0
	e.strikes, e.changed, e.spared = 0, false, false
	e.waitFrom(0)
	if e.blamed != 0 && f.Serial > e.blamed {
		if e.stubborn && e.probes == 1 && h.Count == 0 && e.undo != nil {
			// The very next got through, so there is no need to await its third attempt.
			if r.control.noise.bad++; e.undo.tasks <= 2 {
				r.takeBack()
			}
		}
		e.blamed, e.witnesses, e.probes = 0, 0, 0
		r.control.noise.refill()
	}
	e.noteCrowd(a)
	r.weighScarcity(now, h)
	e.denials.note(f.Serial, denied)
	if e.streak.succeeded(f) && e.undo != nil {
		r.takeBack()
	}
	const keep = 1 - 1/noiseMemory
	if e.unluckiest, e.recoveries = e.unluckiest*keep, e.recoveries*keep; h.Count > 0 && !denied {
		e.unluckiest, e.recoveries = max(e.unluckiest, float64(h.Strikes)), e.recoveries+1
		e.recovered, e.undo = now, nil
		r.control.noise.recovered(h, r.control.epoch.id)
	}
}

// record adds a refusal to its task's history. It reports whether a later attempt has
// succeeded since the task's last.
func (r *Rule) record(now rule.Time, a *rule.Attempt, o *rule.Outcome, crowdedOut bool) (overtaken bool) {
	c, e, f, h := &r.control, &r.evidence, &a.History.Flight, &a.History.Refusals
	overtaken = h.Count > 0 && e.newest > h.Serial
	switch {
	case h.Count == 0:
		h.Since, h.Serial = f.Started, r.quota.starts
		if e.blamed == 0 {
			r.scarcity.tried++
		}
		e.fresh, e.freshAt = max(e.fresh, f.Serial), now
	case overtaken:
		if h.Overtaken == 0 && !r.mayBeSlowLimit(now, o.Wait) {
			c.noise.repeats.refused++
		}
		if h.Serial, h.Unheard, h.Waited = r.quota.starts, 0, 0; !crowdedOut {
			h.Overtaken++
		}
	default:
		if h.Unheard++; h.Count > 1 && h.Overtaken == 0 && (e.newest < e.fresh || c.noise.bad < 2) {
			h.Presumed = false // nothing has got through since, or bad tasks are rare, so it may be an outage
		}
	}
	if h.Count > 0 && o.Kind != h.Kind {
		e.changed, h.Mixed = true, true
	}
	h.Count, h.Epoch, h.Kind = h.Count+1, c.epoch.id, o.Kind
	return overtaken
}

// refused weighs an attempt that did not get through, and might another time.
func (r *Rule) refused(now rule.Time, a *rule.Attempt, o *rule.Outcome) rule.Verdict {
	c, e, f, h := &r.control, &r.evidence, &a.History.Flight, &a.History.Refusals
	r.expectBan(now, o.Kind)
	r.noteTurn(now, a, o.Wait)
	c.doom(now, flightOf(a))
	again, crowdedOut := h.Count > 0, e.crowdsOut(a)
	overtaken := r.record(now, a, o, crowdedOut)

	alone := f.Started == c.epoch.began && (again || f.Level == a.Weight)
	inStreak := e.streak.failed(f, again && !o.Final, alone)
	hung := e.newest > 0 && now-f.Started > 2*c.answerTime()
	v := rule.Verdict{Free: true, KeepPlace: !inStreak && !hung, Delay: o.Wait}
	v.Probe = again || e.streak.alone && (o.Final || e.streak.passed > 0)
	suspect := h.Presumed || h.Overtaken > 1 || h.Overtaken > 0 && e.recovered < h.Since
	struck := again && suspect && (overtaken || e.blamed == 0)
	if f.Chosen.Probe && !again && !c.noise.plausible() {
		c.noise.doubted = true // that even a distant task is refused points to overload
	}
	switch {
	case inStreak:
		c.excused(flightOf(a))
		h.Presumed = true
	case e.blamed == 0 && overtaken && h.Overtaken == 1 && !struck && o.Wait >= dearWait && c.noise.plausible() && !c.noise.doubted:
		// It has sat out a wait after which others got through, and another is dear.
		c.excused(flightOf(a))
		h.Presumed = true
	case e.blamed != 0 && (h.Strikes > 0 || h.Overtaken > 0), h.Overtaken > 0 && h.Unheard > 1:
		if !e.fewWitnesses() && r.overdue(now) { // others have shown that it is down
			r.blame(now, a, o, &v)
			return v
		}
		// A suspect is no witness against the downstream, so it pauses nothing.
		c.setAside(flightOf(a))
		if struck = true; r.lastRound(now, r.deadline(h), a) > 0 {
			v.Lift = e.turns.next()
		}
	case e.blamed != 0 && !c.noise.expected():
		r.blame(now, a, o, &v)
	case crowdedOut, o.Wait == 0 && h.Strikes == 0 && c.noise.random == 0 && c.triesMore(flightOf(a)):
		// The load may be to blame. Among bad tasks that would pass for noise, and convict a healthy one.
		r.blame(now, a, o, &v)
		struck = false
	case struck && !c.noise.doubted, r.quota.wasEarly(f):
		if c.excused(flightOf(a)); h.Count <= 2 && c.noise.repeats.bad() > 0 {
			c.held(flightOf(a)) // or the pace would seem unused, and never rise
		}
	case e.newest > 0 && h.Unheard < mostExcuses && c.noise.excuses(o.Kind != rule.Refused, o.Wait > credibleWait):
		c.excused(flightOf(a))
		c.held(flightOf(a))
		h.Presumed = h.Presumed || !again && c.noise.mostlyBad()
		// If the downstream is full, it still is at this moment.
		if v.Delay = max(v.Delay, timerSlack<<min(2*(h.Count-1), 10)); h.Presumed {
			v.Delay = max(v.Delay, min(presumedRounds*c.latency, sparsest))
		}
	default:
		r.blame(now, a, o, &v)
		struck = struck && overtaken
	}
	e.turns.hangs = hung && e.blamed != 0 && !o.Final
	if struck {
		r.strike(now, a, o, &v)
	}
	if v.Final || struck && (!v.Free || o.Wait > longestPause) || o.Wait > longestDrought {
		c.stopCrawling()
	}
	if o.Wait > r.config.LongestWait && v.Err == nil {
		v.Final, v.Delay, v.Err = true, 0, rule.GaveUp(toldToWait(o.Wait), o.Err)
	}
	return v
}

// blame holds a refusal against the downstream.
func (r *Rule) blame(now rule.Time, a *rule.Attempt, o *rule.Outcome, v *rule.Verdict) {
	c, e, f, h := &r.control, &r.evidence, &a.History.Flight, &a.History.Refusals
	if e.undo == nil {
		e.undo = &undo{settings: c.settled(), since: f.Started - c.latency}
	}
	if !h.Witness && !h.Presumed && h.Overtaken == 0 {
		h.Witness = true
		e.undo.tasks++
		if e.witnesses++; e.witnesses == manyWitnesses && r.abandoned > 0 && e.newest > 0 {
			e.waitFrom(now) // the time so far may have been that of bad tasks
		}
	}
	if e.since == 0 {
		e.since = max(f.Started, now-r.config.GiveUpAfter/2) // a call that hung was no better
	}
	switch {
	case e.witnesses == 0 && h.Unheard < 2: // suspects alone do not show at once that it is down
		c.noise.refill()
	case e.blamed == 0:
		e.blamed, e.probed = r.quota.starts, r.quota.starts
	case f.Serial > e.probed:
		e.probes, e.probed = e.probes+1, r.quota.starts
	}
	r.openTurns(now)
	e.stubborn = h.Count == 2 && o.Wait >= dearWait
	// A wait binds the key only as far as other tasks have borne it out.
	if o.Wait <= credibleWait<<min(3*e.probes, 30) && (h.Count == 1 || e.probes > 1) || e.probes > 3 {
		v.Pause = o.Wait
	}
	if v.Pause <= r.config.LongestWait && r.waitsInVain(now, a) {
		v.Pause = 0
	}
	r.chooseProbe(now, o, v)
	if r.givesUp(now, a, o, v) {
		return
	}
	paused, deadline := c.pausedUntil, r.deadline(h)
	if a.Load.Tasks <= fewTasks && h.Count > 3 && (o.Wait == 0 || h.Count > 10) { // it may be at fault after all
		v.Delay = max(min((now-h.Since)*2/3, sparsest, deadline-now), o.Wait)
	}
	c.refused(now, flightOf(a), loadOf(a), v.Pause, o.Kind == rule.Faulted)
	if gap := r.lastRound(now, deadline, a); gap > 0 {
		v.Lift, deadline = e.turns.next(), now+gap
	}
	if now >= deadline && a.Load.Running == 0 && h.Count > 1 {
		v.Free, v.Spent = r.tolerance() >= r.config.GiveUpAfter, h.Count-1
	} else if now < deadline && v.Pause == 0 {
		c.pausedUntil = max(paused, min(c.pausedUntil, deadline)) // for a last try on time
	}
}

// chooseProbe says which task goes next while the downstream is blamed.
func (r *Rule) chooseProbe(now rule.Time, o *rule.Outcome, v *rule.Verdict) {
	n := r.evidence.probes
	if v.Pause > 0 && n <= 2 && r.scarcity.lone && r.mayBeSlowLimit(now, o.Wait) {
		v.Probe = false // or new tasks would get every success, and the others look bad
		return
	}
	// A task that has been refused is a poor test where some are bad. But it gets every
	// other turn, and later every fourth, since some downstreams refuse every first attempt.
	v.Probe = v.Probe || n == 0 && r.control.noise.bad > 1 || n%2 == 1 || n > 4 && n%4 != 0 || v.Pause < o.Wait
	// A run of bad tasks may reach almost to the end. That is dearest to miss before a long pause.
	v.Farthest = n%4 == 2 || o.Wait > credibleWait && n%2 == 0
}
