package adaptive

import (
	"fmt"
	"time"

	"github.com/atmost/atmost/internal/rule"
)

// manyWitnesses show that a downstream which has answered is down.
const manyWitnesses = 8

// tolerance returns for how long refusals are waited out. If the downstream has never
// answered, then the fewer tasks have had them, the likelier it is that those are at fault.
func (r *Rule) tolerance() time.Duration {
	if r.evidence.newest > 0 {
		return r.patience()
	}
	n := float64(max(r.evidence.witnesses, 1))
	return min(seconds(r.config.LoneWait.Seconds()*n*n), r.config.GiveUpAfter)
}

// patience returns for how long a downstream that has answered is waited for.
func (r *Rule) patience() time.Duration {
	return rule.After(r.config.GiveUpAfter, r.evidence.turns.grace)
}

// fewWitnesses reports whether the tasks that have been refused may all be bad. Each
// then has the whole time, and ends alone.
func (e *evidence) fewWitnesses() bool { return e.newest > 0 && e.witnesses < manyWitnesses }

// deadline returns when h will have been waited for long enough, if no wait is named.
func (r *Rule) deadline(h *rule.Refusals) rule.Time {
	since := r.evidence.since
	if r.evidence.fewWitnesses() {
		since = max(since, h.Since)
	}
	return rule.After(since, r.tolerance())
}

// waitFrom has the time until a give-up begin anew: at since, or if that is 0 at the next refusal.
func (e *evidence) waitFrom(since rule.Time) { e.since, e.promised, e.turns = since, 0, turns{} }

// spare grants the next tasks the whole time again, but only once, since the last may all have been bad.
func (e *evidence) spare() {
	if e.newest > 0 && !e.spared {
		e.spared = true
		e.waitFrom(0)
	}
}

// reviewWait is for a new task that finds the key at rest.
func (r *Rule) reviewWait(now rule.Time, a *rule.Attempt) {
	switch e := &r.evidence; {
	case r.abandoned >= manyTasks:
	case r.silence(now) > longestPause && (r.abandoned == 0 || e.newest > 0):
		e.waitFrom(0) // nobody was asking
	case a.Load.Tasks == 1 && e.turns.round != nil && !e.fewWitnesses():
		e.spare()
	}
}

// overdue reports whether the downstream has been blamed for as long as it is waited for.
func (r *Rule) overdue(now rule.Time) bool {
	e := &r.evidence
	return e.since != 0 && now-max(e.since, e.promised) >= r.patience()
}

// mayBeFull reports whether running tasks, which may yet succeed, explain the refusal of a.
func (r *Rule) mayBeFull(now rule.Time, a *rule.Attempt, o *rule.Outcome) bool {
	f := &a.History.Flight
	hung := o.Kind == rule.Faulted && now-f.Started >= longestPause && !r.elders.outlast(now, f) // as the others will
	hasRoom := r.evidence.fewWitnesses() && !r.evidence.exceedsCrowd(f.Level, a.Weight)
	return a.Load.Running > 0 && !hung && !hasRoom
}

// givesUp has the key's waiting tasks ended if they have nothing to hope for.
func (r *Rule) givesUp(now rule.Time, a *rule.Attempt, o *rule.Outcome, v *rule.Verdict) bool {
	e, c := &r.evidence, r.config
	// The count begins anew after a long named wait, but not for ever.
	if o.Wait > longestPause && o.Wait <= c.LongestWait && now-e.since < min(2*c.GiveUpAfter, c.LongestWait-c.GiveUpAfter) {
		e.promised = max(e.promised, now+o.Wait)
	}
	switch {
	case v.Pause > c.LongestWait:
		r.giveUp(now, v.Pause, rule.GaveUp(toldToWait(v.Pause), o.Err), v)
		e.waitFrom(0)
	case !r.overdue(now) || r.mayBeFull(now, a, o) || r.awaitsTurns() && e.turns.hangs && !r.overdue(a.History.Flight.Started):
		return false
	case e.fewWitnesses():
		if now < r.deadline(&a.History.Refusals) || r.owesTurn(a) {
			return false
		}
		r.control.setAside(flightOf(a))
		v.Pause, v.Final, v.Err = 0, true, r.abandon(1, a, o)
		return true
	case r.mayBeOneRun(a) || r.awaitsTurns() && r.untried(a) > 0:
		r.endRound(now, a, o, v)
		return true
	default:
		r.giveUp(now, max(v.Pause, longestPause), r.abandon(max(a.Load.Tasks, e.witnesses), a, o), v)
	}
	v.Pause, v.Final, v.Err = 0, true, v.GiveUp
	return true
}

// endRound has the tasks ended that are owed no turn. New ones are not turned away.
func (r *Rule) endRound(now rule.Time, a *rule.Attempt, o *rule.Outcome, v *rule.Verdict) {
	c, e, ended := &r.control, &r.evidence, a.Load.Tasks
	if r.awaitsTurns() {
		v.Tried, v.Lift, ended = e.turns.round, e.turns.next(), e.turns.round.Tasks
	}
	if v.GiveUp = r.abandon(ended, a, o); !r.owesTurn(a) {
		v.Final, v.Err = true, v.GiveUp
	}
	c.pausedUntil, v.Pause = max(c.pausedUntil, rule.After(now, max(v.Pause, time.Second))), 0
	if ended >= a.Load.Tasks && a.Load.Running == 0 {
		e.spare()
	}
}

// giveUp has the key's waiting tasks ended, and new ones refused for wait.
func (r *Rule) giveUp(now rule.Time, wait time.Duration, err error, v *rule.Verdict) {
	c := &r.control
	c.pausedUntil = max(c.pausedUntil, now+min(wait, time.Hour))
	v.GiveUp, v.GiveUpFor = err, c.pausedUntil-now
}

// giveUpOnQuota gives up if the quota is spent for longer than tasks may wait.
func (r *Rule) giveUpOnQuota(now rule.Time, v *rule.Verdict) {
	q := &r.quota
	if wait := q.resetAt - now; q.remaining == 0 && wait > r.config.LongestWait && q.resetAt > r.control.pausedUntil {
		r.giveUp(now, wait, rule.GaveUp(toldToWait(wait), nil), v)
		q.resetAt = r.control.pausedUntil // or the tasks that come after that would wait out the rest
	}
}

// abandon returns the error for tasks that have been waited for in vain. After the last turn it
// drops what the key has learned, which is stale by then and may have been their doing.
func (r *Rule) abandon(tasks int, a *rule.Attempt, o *rule.Outcome) error {
	if tasks >= a.Load.Tasks || r.untried(a) <= 0 && a.Load.Tasks <= a.Load.Ceiling {
		r.control.startOver()
	}
	r.abandoned, r.evidence.undo = r.abandoned+tasks, nil
	return rule.GaveUp(fmt.Sprintf("after %v of refusals", r.config.GiveUpAfter), o.Err)
}

func toldToWait(wait time.Duration) string {
	return fmt.Sprintf("on being told to wait %v", wait.Round(time.Second))
}
