package sched

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/atmost/atmost/internal/rule"
)

// The model test in package test holds the scheduler to its order through the
// public API. These show that it, and a new rule, work with no engine at all.

type job struct {
	name  string
	place Task[job]
}

type rig struct{ Scheduler[job] }

func newRig(l Limits) *rig {
	r := new(rig)
	r.Init(l)
	r.SetTime(1)
	return r
}

func (r *rig) add(name, key string, due rule.Time) *job {
	j := &job{name: name}
	j.place.Init(j, 1, 0, 0)
	j.place.SetDue(due)
	r.Add(&j.place, key)
	r.Enqueue(&j.place)
	return j
}

func (r *rig) end(j *job, o rule.Outcome) {
	r.Report(&j.place, &o)
	r.Forget(&j.place)
}

// starts checks which jobs start at the given time.
func (r *rig) starts(t *testing.T, now rule.Time, want ...string) {
	t.Helper()
	r.SetTime(now)
	r.Wake(func(*Task[job]) {})
	var got []string
	for next := r.Next(); next != nil; next = r.Next() {
		r.Admit(next)
		r.Start(next)
		got = append(got, next.Owner.name)
	}
	if !slices.Equal(got, want) {
		t.Errorf("at %v, started %v, want %v", now, got, want)
	}
}

// officeHours is a whole kind of limit.
type officeHours struct{ opens rule.Time }

func (h officeHours) Check(now rule.Time, _ *rule.Attempt) rule.Hold {
	if now < h.opens {
		return rule.Hold{Reason: rule.ByRate, Until: h.opens}
	}
	return rule.Hold{}
}
func (officeHours) Take(rule.Time, *rule.Attempt) {}
func (officeHours) Idle(rule.Time) bool           { return true }
func (officeHours) Report(_ rule.Time, _ *rule.Attempt, _ *rule.Outcome, v rule.Verdict) rule.Verdict {
	return v
}

func TestANewRuleHoldsAKey(t *testing.T) {
	r := newRig(Limits{Slots: 2, KeyRules: func() []rule.Rule { return []rule.Rule{officeHours{9 * time.Hour}} }})
	j := r.add("early", "a", 0)
	r.starts(t, 1)
	if why, at := r.Why(&j.place).Reason, r.WakeAt(); why != rule.ByRate || at != 9*time.Hour {
		t.Errorf("held for reason %d until %v", why, at)
	}
	r.starts(t, 9*time.Hour, "early")
}

func TestRatesDelaysAndPausesFollowTheTimeThatIsTold(t *testing.T) {
	r := newRig(Limits{Slots: 9, PerKey: 1, Rates: []rule.Rate{{Units: 2, Per: 10}}})
	a1 := r.add("a1", "a", 0)
	r.add("a2", "a", 0)
	r.add("late", "", 5)
	r.add("b", "b", 0)
	r.starts(t, 1, "a1", "b")
	r.end(a1, rule.Outcome{Kind: rule.Refused, Wait: 30})
	r.starts(t, 10)
	r.starts(t, 11, "late")
	if at := r.WakeAt(); at != 31 {
		t.Errorf("wakes at %d, want the end of the pause", at)
	}
	r.starts(t, 31, "a2")
}

func TestALimiterIsPlainAgainOnceARemovedRateIsForgotten(t *testing.T) {
	r := newRig(Limits{Slots: 9, Rates: []rule.Rate{{Units: 2, Per: 10}}})
	r.add("first", "", 0)
	r.starts(t, 1, "first")
	r.SetLimits("", &KeyLimits{})
	if r.SetTime(11); !r.StartsPlain() {
		t.Error("plain jobs still have to queue")
	}
}

func TestWhichTaskIsAProbe(t *testing.T) {
	presumed, refused := rule.Refusals{Count: 1, Presumed: true}, rule.Refusals{Count: 1}
	for name, c := range map[string]struct {
		queue []rule.Refusals
		want  string
	}{
		"one from down the queue":       {make([]rule.Refusals, 10), "5"},
		"not the last that is untried":  {[]rule.Refusals{{}, {}, {}, refused, refused, refused}, "1"},
		"but for an outage":             {[]rule.Refusals{{}, {}, {}, refused, refused, {Count: 2, Witness: true}}, "2"},
		"unless it is the only one":     {[]rule.Refusals{refused, refused, {}}, "2"},
		"the one that may well be fine": {[]rule.Refusals{presumed, refused, presumed, presumed, presumed}, "1"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(Limits{Slots: 1, PerKey: 1})
			var task *Task[job]
			for i, refusals := range c.queue {
				task = &r.add(strconv.Itoa(i), "", 0).place
				task.history = &rule.History{Refusals: refusals}
			}
			task.key.laneOf(task).liftProbe(task, rule.Lift{})
			r.starts(t, 1, c.want)
		})
	}
}
