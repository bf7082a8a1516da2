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
	unluckiest float64   // the most strikes of a recent task that then succeeded
	streak     streak
	waryUntil  rule.Time // until when a denial may be a ban
	sureUntil  rule.Time // and until when it is believed at once

	// Since the last success:
	blamed    int64     // the key's latest attempt when the downstream was first blamed, or 0
	probed    int64     // and when it last was
	since     rule.Time // when it first was
	promised  rule.Time // the end of the long wait that it named
	witnesses int       // the tasks that it refused
	probes    int       // the refusals of attempts that each began after the one before
}

// An undo takes back what refusals taught, if their tasks prove to be at fault.
type undo struct {
	settings
	since      rule.Time
	tasks, bad int
}

const (
	banMemory    = 10 * time.Second        // for which a denial may be the result of a refusal
	credibleWait = 3100 * time.Millisecond // 3 s and jitter, on one task's word; eight times more for each probe
	sparsest     = 15 * time.Second        // between the attempts of a task that is one of few
	fewTasks     = 8
	fewOvertakes = 4
	manyBad      = 5 // recent tasks, which may be the start of a streak
)

// answered notes that a got through.
func (r *Rule) answered(now rule.Time, a *rule.Attempt) {
	e, f, h := &r.evidence, &a.History.Flight, &a.History.Refusals
	e.newest, e.newestAt, r.abandoned = max(e.newest, f.Serial), max(e.newestAt, f.Started), 0
	if e.since, e.promised = 0, 0; e.blamed != 0 && f.Serial > e.blamed {
		e.blamed, e.witnesses, e.probes = 0, 0, 0
		r.control.noise.refill()
	}
	if e.streak.succeeded(f) && e.undo != nil {
		r.takeBack()
	}
	if e.unluckiest = max(e.unluckiest*(1-1/noiseMemory), float64(h.Strikes)); h.Count > 0 {
		e.recovered, e.undo = now, nil
		r.control.noise.doubted = r.control.noise.doubted || h.Presumed && h.Epoch == r.control.epoch.id
	}
}

// takeBack restores the settings from before the refusals that have proved to be the tasks' own.
func (r *Rule) takeBack() {
	c := &r.control
	c.settings, c.last = r.evidence.undo.settings, epoch{}
	c.noise.refill()
	c.epoch, r.evidence.undo = epoch{id: c.epoch.id + 1, after: c.pausedUntil}, nil
}

// banned reports whether the denial of a may be a ban.
func (r *Rule) banned(now rule.Time, a *rule.Attempt) bool {
	e := &r.evidence
	return e.waryUntil != 0 && (now < e.waryUntil || e.blamed != 0) && a.History.Refusals.Strikes < 2
}

// tooSoonToTell reports whether the denial of a may have overtaken the refusal that
// earned a ban. The task then goes once more, unless others have done so in vain.
func (r *Rule) tooSoonToTell(now rule.Time, a *rule.Attempt) bool {
	e, h := &r.evidence, &a.History.Refusals
	if h.Count > 0 {
		e.sureUntil = now + banMemory
	}
	if now < e.sureUntil || a.Load.Running == 0 || e.newest == 0 {
		return false
	}
	h.Count, h.Since, h.Serial = 1, a.History.Flight.Started, r.quota.starts
	return true
}

// refused weighs an attempt that did not get through, and might another time.
func (r *Rule) refused(now rule.Time, a *rule.Attempt, o *rule.Outcome) rule.Verdict {
	c, e, f, h := &r.control, &r.evidence, &a.History.Flight, &a.History.Refusals
	if o.Kind == rule.Refused {
		e.waryUntil = max(e.waryUntil, now+banMemory)
	} else if o.Kind == rule.Denied && e.probes > 1 {
		e.waryUntil = now + memory // it does ban, and the next denial may overtake its refusal
	}
	c.doom(now, flightOf(a))
	again, overtaken := h.Count > 0, h.Count > 0 && e.newest > h.Serial
	switch {
	case !again:
		h.Since, h.Serial = f.Started, r.quota.starts
	case overtaken:
		h.Overtaken, h.Serial = h.Overtaken+1, r.quota.starts
	case h.Count > 1 && (e.newestAt < h.Since || h.Overtaken == 0 && c.noise.bad < 2):
		h.Presumed = false // nothing has got through since, or bad tasks are rare, so it may be an outage
	}
	h.Count, h.Epoch = h.Count+1, c.epoch.id

	alone := f.Started == c.epoch.began && (again || f.Level == a.Weight)
	outrun := overtaken && e.blamed == 0 && o.Wait == 0 && c.noise.bad > manyBad && r.noneRecover(h)
	inStreak := e.streak.failed(f, again && !o.Final, alone || outrun)
	v := rule.Verdict{Free: true, KeepPlace: !inStreak, Delay: o.Wait, Probe: again || e.streak.alone && (o.Final || e.streak.passed > 0)}
	suspect := h.Presumed || h.Overtaken > 1 || h.Overtaken > 0 && e.recovered < h.Since
	struck := again && suspect && (overtaken || e.blamed == 0)
	switch {
	case inStreak:
		c.excused(flightOf(a))
		h.Presumed = true
	case e.blamed == 0 && overtaken && h.Overtaken == 1 && !struck && o.Wait >= time.Second && c.noise.plausible() && !c.noise.doubted:
		// It has sat out a wait after which others got through, and another is dear.
		c.excused(flightOf(a))
		h.Presumed = true
	case e.blamed != 0 && h.Strikes > 0 && h.Pardoned != e.blamed:
		// Only suspects are left, and one may be healthy. Each gets a turn without a pause.
		c.excused(flightOf(a))
		h.Pardoned, v.KeepPlace, v.Probe = e.blamed, false, false
	case e.blamed != 0 && !c.noise.expected():
		r.blame(now, a, o, &v)
		v.KeepPlace = h.Count <= 2 || c.noise.bad <= 1
	case struck && !c.noise.doubted, r.quota.wasEarly(f):
		c.excused(flightOf(a))
	case e.newest > 0 && c.noise.excuses(o.Kind != rule.Refused, o.Wait > credibleWait):
		c.excused(flightOf(a))
		c.held(flightOf(a))
		h.Presumed = h.Presumed || !again && c.noise.mostlyBad()
		v.Delay = max(v.Delay, timerSlack) // if the downstream is full, it still is at this moment
	default:
		r.blame(now, a, o, &v)
		struck = struck && overtaken
	}
	if struck {
		r.strike(now, h, o, &v)
	}
	// Such waits are too dear for a wide margin, unless refused tasks are known to recover.
	if o.Wait > longestPause && h.Overtaken > 0 && h.Count > 3 && (e.recovered == 0 || o.Wait > memory/time.Duration(h.Count)) {
		v.Free, v.Spent = false, h.Count-1
	}
	if o.Wait > r.config.LongestWait && v.Err == nil {
		v.Final, v.Delay, v.Err = true, 0, rule.GaveUp(toldToWait(o.Wait), o.Err)
	}
	return v
}

// noneRecover reports whether no refused task has succeeded since well before h began.
// Under overload some do, so any number of tasks may then be bad.
func (r *Rule) noneRecover(h *rule.Refusals) bool {
	return h.Since-r.evidence.recovered > max(time.Second, 10*r.control.latency)
}

// strike holds a refusal against its task, which then gives way to all others.
func (r *Rule) strike(now rule.Time, h *rule.Refusals, o *rule.Outcome, v *rule.Verdict) {
	c, e := &r.control, &r.evidence
	if h.Strikes++; h.Strikes == 1 {
		c.noise.bad++
		if u := e.undo; u != nil && (c.noise.plausible() || r.noneRecover(h)) && h.Witness && h.Since >= u.since {
			if u.bad++; 2*u.bad >= u.tasks {
				r.takeBack()
			}
		}
	}
	// The margin is for a task that was only unlucky, and is wider while others are.
	margin := 2 + int(4*e.unluckiest)
	if e.recovered >= h.Since {
		margin += 7
	}
	v.KeepPlace, v.Delay = false, max(o.Wait, o.Backoff.Full(min(h.Strikes, 4)), min(c.latency, sparsest))
	switch silence := now - e.newestAt; {
	case h.Strikes <= margin:
	case e.recovered >= h.Since && h.Overtaken <= fewOvertakes && silence < r.config.GiveUpAfter:
		// Under overload a healthy task is overtaken a few times too, and its other strikes may be an outage.
		v.Delay = max(v.Delay, min(silence*2/3, sparsest, r.config.GiveUpAfter-silence))
	default:
		v.Free, v.Spent = false, h.Count-1
	}
}

// blame holds a refusal against the downstream.
func (r *Rule) blame(now rule.Time, a *rule.Attempt, o *rule.Outcome, v *rule.Verdict) {
	c, e, f, h := &r.control, &r.evidence, &a.History.Flight, &a.History.Refusals
	if e.undo == nil {
		e.undo = &undo{settings: c.settings, since: f.Started - c.latency}
	}
	if !h.Witness && !h.Presumed && h.Overtaken == 0 {
		h.Witness = true
		e.witnesses++
		e.undo.tasks++
	}
	if e.since == 0 {
		e.since = max(f.Started, now-r.config.GiveUpAfter/2) // a call that hung was no better
	}
	switch {
	case e.witnesses == 0: // suspects alone do not show that it is down
		c.noise.refill()
	case e.blamed == 0:
		e.blamed, e.probed = r.quota.starts, r.quota.starts
	case f.Serial > e.probed:
		e.probes, e.probed = e.probes+1, r.quota.starts
	}
	// A wait binds the key only as far as other tasks have borne it out.
	if o.Wait <= credibleWait<<min(3*e.probes, 30) && (h.Count == 1 || e.probes > 1) || e.probes > 3 {
		v.Pause = o.Wait
	}
	// A task that has been refused is a poor test where some are bad. But it gets every
	// other turn, since some downstreams refuse every first attempt.
	v.Probe = v.Probe || e.probes == 0 && c.noise.bad > 1 || e.probes%2 == 1 || v.Pause < o.Wait
	if r.givesUp(now, a, o, v) {
		return
	}
	paused, deadline := c.pausedUntil, rule.After(e.since, r.tolerance())
	if a.Load.Tasks <= fewTasks && h.Count > 3 && (o.Wait == 0 || h.Count > 10) { // it may be at fault after all
		v.Delay = max(min((now-h.Since)*2/3, sparsest, deadline-now), o.Wait)
	}
	c.refused(now, flightOf(a), loadOf(a), v.Pause, o.Kind == rule.Faulted)
	if now >= deadline && a.Load.Running == 0 && h.Count > 1 {
		v.Free, v.Spent = r.tolerance() == r.config.GiveUpAfter, h.Count-1
	} else if now < deadline && v.Pause == 0 {
		c.pausedUntil = max(paused, min(c.pausedUntil, deadline)) // for a last try on time
	}
}
