// Package adaptive is the rule that finds the limit of a downstream which does
// not state it. A [Rule] puts together a controller, which sets the concurrency
// and the pace; the quota that the downstream announces; and the evidence of whose
// fault a refusal is.
package adaptive

import (
	"time"

	"github.com/atmost/atmost/internal/rule"
)

// Config is what the rules of all keys have in common.
type Config struct {
	Start       int // the first concurrency
	SharedStart int // stands for Start under a shared limit, where each process adds its own
	GiveUpAfter time.Duration
	LoneWait    time.Duration // stands for GiveUpAfter while nothing has answered, and only one task is refused
	LongestWait time.Duration
	TurnsFor    time.Duration // the most that named waits or a slow limit add for a task's turn; with 0, it gets none past GiveUpAfter
}

// Defaults is the Config of a limiter that was given no options.
var Defaults = Config{Start: 6, SharedStart: 2, GiveUpAfter: 2 * time.Minute, LoneWait: 12 * time.Second, LongestWait: 61 * time.Minute, TurnsFor: time.Hour}

// A Rule is what one key has learned of its downstream.
type Rule struct {
	config   *Config
	start    int
	control  controller // its start is 0 until the first Check
	quota    quota
	evidence evidence
	elders   elders
	scarcity scarcity

	activeAt  rule.Time
	retrying  int       // slots of running tasks that have been refused
	lift      rule.Lift // that chose the next task
	abandoned int       // tasks that were given up since the last success
}

// New returns a rule that has learned nothing. With shared, other processes may use the downstream too.
func New(config *Config, shared bool) *Rule {
	if shared {
		return &Rule{config: config, start: config.SharedStart}
	}
	return &Rule{config: config, start: config.Start}
}

// Cap implements [rule.Capper].
func (r *Rule) Cap() int {
	if r.control.start == 0 {
		return r.start
	}
	return r.control.limit()
}

// silence returns how long the key has been neither active nor paused.
func (r *Rule) silence(now rule.Time) time.Duration {
	return now - max(r.activeAt, r.control.pausedUntil)
}

func (r *Rule) expired(now rule.Time) bool {
	return r.quota.open == 0 && r.silence(now) >= memory && now >= r.quota.resetAt
}

// Idle implements [rule.Rule].
func (r *Rule) Idle(now rule.Time) bool {
	c := &r.control
	learned := r.evidence.newest > 0 || c.pausedUntil != 0 || r.quota.resetAt != 0
	return !learned || r.expired(now)
}

// Check implements [rule.Rule].
func (r *Rule) Check(now rule.Time, a *rule.Attempt) rule.Hold {
	refused := a.History != nil && a.History.Refusals.Count > 0
	if r.control.start == 0 || a.Load.Used == 0 && a.Load.Tasks <= 1 && !refused && r.expired(now) {
		*r = Rule{config: r.config, start: r.start, control: newController(min(r.start, a.Load.Ceiling)), activeAt: now}
	}
	if a.Load.Queued == 1 && a.Load.Used == 0 && !refused {
		r.reviewWait(now, a)
	}
	// A downstream that has never answered may hang, and keep all that it is given.
	if (a.Load.Crowded || r.overdue(now)) && a.Load.Used > 0 && r.evidence.newest == 0 && r.quota.resetAt == 0 {
		return rule.Hold{Reason: rule.ByKey, Until: now + time.Second}
	}
	if h := r.control.hold(now, a.Load.Used, a.Weight); h.Reason != rule.NotHeld {
		return h
	}
	if now < r.scarcity.next {
		return rule.Hold{Reason: rule.ByRate, Until: r.scarcity.next}
	}
	return r.quota.hold(now, a.Load.Used)
}

// Take implements [rule.Rule].
func (r *Rule) Take(now rule.Time, a *rule.Attempt) {
	if r.evidence.since != 0 && r.abandoned == 0 && a.Load.Used == 0 {
		// A long wait for a slot or the rate says little about the downstream.
		r.evidence.since += max(r.silence(now)-longestPause, 0)
	}
	if a.Load.Used == 0 && a.Load.Tasks == 1 {
		r.scarcity.answeredAt = now // a lull is no drought
	}
	r.activeAt = now
	r.control.started(now, a.Weight, loadOf(a))
	r.openTurns(now)
	a.History.Flight = rule.Flight{Started: now, Serial: r.quota.started(now), Epoch: r.control.epoch.id, Level: a.Load.Used + a.Weight, Chosen: r.lift}
	a.History.Flight.Crowd = a.History.Flight.Level - r.retrying
	if a.History.Refusals.Count > 0 {
		r.retrying += a.Weight
	}
	r.beginTurn(a.History)
	r.ration(now, a)
	r.lift = r.lead(now, a)
	a.History.Flight.Lead = r.lift
}

// Report implements [rule.Rule].
func (r *Rule) Report(now rule.Time, a *rule.Attempt, o *rule.Outcome, v rule.Verdict) rule.Verdict {
	f := &a.History.Flight
	if o.Kind != rule.Announced && a.History.Refusals.Count > 0 {
		r.retrying -= a.Weight
	}
	switch o.Kind {
	case rule.Unused:
		r.quota.open--
		return v
	case rule.Announced:
		if v.Pause = 0; !f.Announced {
			f.Announced = true
			r.quota.reported(now, f, o.Remaining, o.Wait)
			r.giveUpOnQuota(now, &v)
		}
		return v
	}
	r.elders.ended(now, a, r.quota.starts)
	switch {
	case o.Kind == rule.Refused, o.Kind == rule.Faulted, o.Kind == rule.Denied && r.banned(now, a):
		v = r.refused(now, a, o)
		if v.Probe && !r.lift.Probe {
			r.lift = v.Lift
		}
	case o.Kind == rule.Denied && r.tooSoonToTell(now, a):
		v = rule.Verdict{Free: true, KeepPlace: true, Delay: max(now-a.History.Refusals.DeniedAt, timerSlack)}
	case o.Kind == rule.Answered, o.Kind == rule.Denied:
		r.control.succeeded(now, flightOf(a), loadOf(a))
		r.answered(now, a, o.Kind == rule.Denied)
	}
	if r.activeAt = now + min(v.Delay, time.Hour); !f.Announced {
		r.quota.unreported(now, f, o.Kind == rule.Refused)
		r.giveUpOnQuota(now, &v)
	}
	r.control.queueing.count(now, a.Load.Used+a.Weight)
	return v
}

func loadOf(a *rule.Attempt) load {
	return load{used: a.Load.Used + a.Weight, backlog: a.Load.Queued > 0, ceiling: a.Load.Ceiling, here: a.Load.Here + a.Weight, elsewhere: a.Load.Elsewhere}
}

func flightOf(a *rule.Attempt) flight {
	f := &a.History.Flight
	return flight{serial: f.Serial, epoch: f.Epoch, at: f.Started, weight: a.Weight, level: f.Level}
}
