package atmost

import (
	"fmt"
	"time"
)

// This file decides whose fault a refusal under Adaptive is: the load's, the
// task's, or that of a downstream which will not recover.

// verdicts is the lane's side of that.
type verdicts struct {
	newest   int64     // the latest attempt that has succeeded
	answered int64     // the order of the latest task in line, when any last did
	relented instant   // when a task that had been refused last did
	undo     *settings // from before the refusals since then
	blamed   int       // tasks that were lately found to be at fault
	blamedAt instant

	refusingSince instant // 0 if the latest attempt to end was not refused
	gaveUp        error
}

// A refusalRecord is the task's side.
type refusalRecord struct {
	since     instant // the start of its first refused attempt
	serial    int64   // the lane's latest attempt, when it was last refused
	at        instant // of that refusal
	aside     bool    // it lets others go first
	refusals  int
	overtaken int // refusals before which a later attempt had succeeded
	strikes   int // refusals that were its own fault
}

// freeStrikes is a margin for the task that was only unlucky. It is wide where
// other tasks have been refused and have then got through.
func (a *learner) freeStrikes(r *refusalRecord) int {
	if a.relented >= r.since {
		return 8
	}
	return 2
}

// acquit notes that t has succeeded.
func (a *learner) acquit(t *task, order int64) {
	a.newest, a.answered = max(a.newest, t.serial), order
	if t.history != nil {
		a.relented, a.undo = a.activeAt, nil
	}
}

// atFault counts a refusal of t, and reports whether t itself is to blame.
func (a *learner) atFault(t *task, now instant) bool {
	r := t.history
	if r == nil {
		r = &refusalRecord{since: t.startedAt}
		t.history = r
	} else if a.newest > r.serial {
		r.overtaken++
	}
	r.refusals++
	r.serial, r.at, r.aside = a.quota.starts, now, false
	if now-a.blamedAt > time.Minute {
		a.blamed = 0
	}
	switch left := t.lane.members; {
	case r.strikes > 0 || r.overtaken >= 4:
		return true
	case r.overtaken > 0 && r.refusals >= 3 && a.relented < r.since:
		return true // and nothing suggests that refusals here pass

	// The last few of a batch have nobody left to be compared with.
	case t.place.order > a.answered:
		return false
	case left <= 2*a.blamed:
		return r.refusals >= 2
	default:
		return left <= 3 && r.refusals >= 3 && now-r.since >= max(3*time.Second, 2*a.spell)
	}
}

// noteRefusal is noteEnded for an attempt that was refused.
func (l *Limiter) noteRefusal(t *task, o *outcome, now instant) (free bool) {
	k, wait := t.lane, o.throttle.wait
	a := k.learner
	guilty := a.atFault(t, now)
	r := t.history
	if guilty && wait <= l.adaptive.longestWait {
		if a.undo != nil {
			a.settings, a.undo = *a.undo, nil
		}
		if r.strikes++; r.strikes == 1 {
			a.blamed, a.blamedAt = a.blamed+1, now
			a.noise.proved()
		}
		t.due = after(now, max(wait, backoff(t.firstBackoff, t.lastBackoff, t.spent+min(r.strikes, 3))))
		t.keptOrder = t.place.order
		return r.strikes <= a.freeStrikes(r)
	}

	if a.undo == nil {
		a.undo = new(a.settings)
	}
	if a.refusingSince == 0 {
		a.refusingSince = now
	}
	deadline, paused := after(a.refusingSince, l.adaptive.giveUpAfter), a.pausedUntil
	if a.gaveUp != nil || wait > l.adaptive.longestWait || now >= deadline && k.running == 0 {
		l.giveUp(k, now, wait, o.err)
		o.err, o.final = a.gaveUp, true
		return false
	}

	a.refused(now, t.departure, l.loadOf(k, t.weight), wait)
	if wait > 0 {
		l.sharePause(k.key, wait)
	} else if now < deadline {
		a.pausedUntil = max(paused, min(a.pausedUntil, deadline)) // for a last try on time
	}
	t.keptOrder = t.place.order
	r.aside = r.refusals > 1 || a.empty > 0
	return true
}

// standAside delays a task that is being refused again, so that others go first
// after the pause and show whether they fare better.
func (l *Limiter) standAside(t *task) {
	r, a, next := t.history, t.lane.learner, t.lane.tasks.first()
	if !r.aside || a.newest > r.serial || next == nil {
		return
	}
	if next.history == nil || next.history.refusals <= r.refusals {
		t.due = max(t.due, after(max(a.pausedUntil, r.at), max(2*a.latency, seconds(shortestPause))))
	}
}

// giveUp ends k's waiting tasks, and has new ones refused for a while.
func (l *Limiter) giveUp(k *lane, now instant, wait time.Duration, refusal error) {
	a := k.learner
	reason := fmt.Sprintf("after %v of refusals", l.adaptive.giveUpAfter)
	if wait > l.adaptive.longestWait {
		reason = fmt.Sprintf("on being told to wait %v", wait.Round(time.Second))
		a.refusingSince = 0
	}
	a.gaveUp = &gaveUpError{reason, refusal}
	a.pausedUntil = max(a.pausedUntil, after(now, min(max(wait, longestPause), time.Hour)))
	l.review(k)
	l.dropWhere(func(t *task) error {
		if t.lane == k {
			return a.gaveUp
		}
		return nil
	})
}

// giveUpOnQuota gives up if k's quota is spent for longer than tasks may wait.
func (l *Limiter) giveUpOnQuota(k *lane, now instant) {
	a, q := k.learner, &k.learner.quota
	if wait := q.resetAt - now; q.remaining == 0 && wait > l.adaptive.longestWait && q.resetAt > a.pausedUntil {
		l.giveUp(k, now, wait, nil)
		q.resetAt = a.pausedUntil // or the tasks that come after that would wait out the rest
	}
}

// givenUp returns the error for a new task whose key has been given up on.
func (l *Limiter) givenUp(t *task) error {
	if l.adaptive == nil {
		return nil
	}
	k := &l.unkeyed
	if t.key != "" {
		k = l.lanes.m[t.key]
	}
	if k == nil || k.learner == nil || k.learner.gaveUp == nil || l.now() >= k.learner.pausedUntil {
		return nil
	}
	return k.learner.gaveUp
}
