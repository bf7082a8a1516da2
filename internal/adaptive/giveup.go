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
		e.since = 0
	case !r.overdue(now) || r.mayBeFull(now, a, o) || e.turns.hangs && !r.overdue(a.History.Flight.Started):
		return false
	case e.fewWitnesses():
		if now < r.deadline(&a.History.Refusals) || r.owesTurn(a) {
			return false
		}
		r.control.setAside(flightOf(a))
		v.Pause, v.Final, v.Err = 0, true, r.abandon(1, a, o)
		return true
	case r.untried(a) > 0 && r.awaitsTurns():
		ends := 1
		if r.owesTurn(a) {
			ends = 0
		}
		v.GiveUp, v.Lift = r.abandon(ends, a, o), e.turns.next()
		r.endRound(now, a, v)
	case r.fewTasks(a):
		v.GiveUp = r.abandon(a.Load.Tasks, a, o)
		if r.endRound(now, a, v); e.newest > 0 && !e.spared && a.Load.Running == 0 { // so few may have been bad after all
			e.since, e.promised, e.spared = 0, 0, true
		}
	default:
		r.giveUp(now, max(v.Pause, longestPause), r.abandon(manyTasks, a, o), v)
	}
	if v.Pause = 0; v.Tried == 0 || !r.owesTurn(a) {
		v.Final, v.Err = true, v.GiveUp
	}
	return true
}

// endRound limits the GiveUp of v to the tasks that have had their turn.
func (r *Rule) endRound(now rule.Time, a *rule.Attempt, v *rule.Verdict) {
	if r.awaitsTurns() {
		v.Tried = r.evidence.turns.after
	}
	r.evidence.turns.had, r.control.pausedUntil = a.Load.Running, rule.After(now, max(v.Pause, time.Second))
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
