package adaptive

import (
	"time"

	"github.com/atmost/atmost/internal/rule"
)

// This file is what becomes of a suspect: a task whose refusals seem to be its own fault.

// An undo takes back what refusals taught, if their tasks prove to be at fault.
type undo struct {
	settings
	since      rule.Time
	tasks, bad int
}

const (
	fewOvertakes  = 4.0
	manyOvertakes = 9.0 // while refused tasks recover
	luckGain      = 2.0 // more for each strike of a task that did
	shareGain     = 2.0 // times as many more, if every success came after a refusal

	commonLuck   = 0.01 // of the successes came after a refusal
	severalLucky = 1.5  // since one fault is no sign of more

	silenceShare = 0.6  // for which a suspect waits,
	eachStrike   = 0.15 // or this many seconds for each strike in that silence
	outrun       = 2.0  // times the rate of successes
	lastTries    = 0.1  // seconds apart
)

// strike holds a refusal against its task, which then gives way to all others.
func (r *Rule) strike(now rule.Time, a *rule.Attempt, o *rule.Outcome, v *rule.Verdict) {
	c, e, h := &r.control, &r.evidence, &a.History.Refusals
	if h.Strikes++; h.Strikes == 1 {
		c.noise.bad++
		if u := e.undo; u != nil && h.Witness && h.Since >= u.since {
			if u.bad++; 2*u.bad >= u.tasks {
				r.takeBack()
			}
		}
	}
	e.strikes++
	v.KeepPlace, v.Delay = false, max(o.Wait, o.Backoff.Full(min(h.Strikes, 4)), min(c.latency, sparsest))

	patience := r.patience()
	if h.Waited >= patience && r.elders.outlast(now, &a.History.Flight) && e.exceedsCrowd(a.History.Flight.Level, a.Weight) {
		h.Waited = patience / 2
	}
	switch unsure := r.unsure(h); {
	case h.Waited >= patience, h.Unheard > 1 && (r.overdue(now) || r.contestIsOver(now)) && !r.mayBeFull(now, a, o):
		v.Final, v.Err = true, r.abandon(1, a, o)
	case r.convicts(h, o.Wait, unsure) && !e.exceedsCrowd(a.History.Flight.Crowd, a.Weight):
		if r.outrunsSuccesses(now) {
			v.Delay = max(v.Delay, min(seconds(r.scarcity.interval.Seconds()*float64(a.Load.Tasks)*(0.5+spread(h))), longestPause))
		} else {
			v.Free, v.Spent = false, h.Count-1
		}
	case unsure && h.Unheard > 0:
		// Their last tries are spread too, or they would overload the downstream.
		left := rule.After(patience-h.Waited, seconds(lastTries*float64(a.Load.Tasks-1)*spread(h)))
		v.Delay = max(v.Delay, min(e.spacing(now, h), left))
	}
	if o.Wait <= longestPause || h.Unheard > 1 { // the count begins anew after a long named wait
		h.Waited = rule.After(rule.After(h.Waited, now-a.History.Flight.Started), v.Delay)
	}
}

// outrunsSuccesses reports whether suspects have been tried far faster than a downstream with a
// quota or a slow limit has accepted tasks. Its refusals may then be for load, though no task has recovered.
func (r *Rule) outrunsSuccesses(now rule.Time) bool {
	s := &r.scarcity
	limited := r.quota.opened != 0 || s.interval > slowInterval
	return limited && float64(r.evidence.strikes-fewTasks)*s.interval.Seconds() > outrun*(now-s.answeredAt).Seconds()
}

// unsure reports whether the strikes of h may be an outage, or bad luck.
func (r *Rule) unsure(h *rule.Refusals) bool {
	e := &r.evidence
	unlucky := e.recoveries > commonLuck*r.control.noise.seen || e.recovered >= h.Since && (h.Kind == rule.Refused || e.recoveries > severalLucky)
	return unlucky || h.Mixed || e.blamed != 0 || e.changed || e.newest < e.fresh
}

// convicts reports whether a suspect is to spend its retries. Where healthy tasks get refused
// too, only the successes of others count against it, and the more so the unluckier those are.
func (r *Rule) convicts(h *rule.Refusals, wait time.Duration, unsure bool) bool {
	switch e := &r.evidence; {
	case e.blamed != 0:
		return false
	case wait > longestPause && h.Overtaken > 2 && (e.recovered == 0 && !r.scarcity.lone || wait > memory):
		return true // such waits are too dear for a wide margin
	case !unsure:
		return float64(h.Strikes) > 2+4*e.unluckiest
	case e.recovered < h.Since:
		return float64(h.Overtaken) > fewOvertakes+luckGain*e.unluckiest
	default:
		share := e.recoveries / max(r.control.noise.seen, 1)
		return float64(h.Overtaken) > manyOvertakes*(1+shareGain*share)+luckGain*e.unluckiest
	}
}

// spacing returns the wait of a suspect while nothing gets through. The downstream may
// be down, so the more suspects there are, the longer each waits.
func (e *evidence) spacing(now rule.Time, h *rule.Refusals) time.Duration {
	wait := min(silenceShare*(now-e.newestAt).Seconds(), sparsest.Seconds())
	if h.Unheard > 1 {
		wait = max(wait, eachStrike*float64(e.strikes))
	}
	return seconds(wait * (0.5 + spread(h)))
}

// spread is from 0 to 1. Steps of the golden ratio keep suspects apart.
func spread(h *rule.Refusals) float64 { return float64(h.Serial*159%256) / 256 }

// takeBack restores the settings from before the refusals that have proved to be the
// tasks' own, unless the pace has outgrown them.
func (r *Rule) takeBack() {
	c := &r.control
	if c.noise.scarce {
		return
	}
	if old := r.evidence.undo.settings; old.rate == 0 || old.rate > c.rate && c.rate > 0 {
		c.settings = old
	}
	c.noise.refill()
	c.epoch, c.last, r.evidence.undo = epoch{id: c.epoch.id + 1, after: c.pausedUntil}, epoch{}, nil
}
