package adaptive

import (
	"fmt"
	"time"

	"github.com/atmost/atmost/internal/rule"
)

// manyAbandoned tasks in a row are no run of bad ones, so new tasks are turned away.
const manyAbandoned = 200

// tolerance returns for how long refusals are waited out. If the downstream has never
// answered, then the fewer tasks have had them, the likelier it is that those are at fault.
func (r *Rule) tolerance() time.Duration {
	if r.evidence.newest > 0 {
		return r.config.GiveUpAfter
	}
	n := float64(max(r.evidence.witnesses, 1))
	return min(seconds(r.config.LoneWait.Seconds()*n*n), r.config.GiveUpAfter)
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
	case now-max(e.since, e.promised) >= c.GiveUpAfter && a.Load.Running == 0:
		err := rule.GaveUp(fmt.Sprintf("after %v of refusals", c.GiveUpAfter), o.Err)
		if r.abandoned += a.Load.Tasks; r.abandoned >= manyAbandoned {
			r.giveUp(now, max(v.Pause, longestPause), err, v)
		} else {
			v.GiveUp, r.control.pausedUntil = err, rule.After(now, max(v.Pause, time.Second))
		}
	default:
		return false
	}
	v.Pause, v.Final, v.Err = 0, true, v.GiveUp
	return true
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

func toldToWait(wait time.Duration) string {
	return fmt.Sprintf("on being told to wait %v", wait.Round(time.Second))
}
