package atmost

import "time"

// This file is where the outcomes of tasks act on their lane.
// All of it runs under the limiter's lock.

// feedback is the limiter's settings for it.
type feedback struct {
	adaptive *adaptive // nil without Adaptive
}

// A pace is what a lane has learned.
type pace struct {
	pausedUntil instant  // without Adaptive; 0 if not paused
	learner     *learner // with Adaptive, once it has started a task
}

// A learner is a lane's state under Adaptive.
type learner struct {
	controller
	quota    quota
	activeAt instant
	verdicts
}

// A trial is what feedback keeps on a task.
type trial struct {
	departure departure
	serial    int64 // of the attempt, in its lane
	reported  bool  // the attempt has called Quota
	keptOrder int64 // its place in line after a refusal, or 0 for the back
	history   *refusalRecord
}

// learnerOf returns k's learner, which is a new one if the old has expired.
func (l *Limiter) learnerOf(k *lane, now instant) *learner {
	if k.learner == nil || k.used == 0 && k.members <= 1 && k.learner.expired(now) {
		k.learner = &learner{controller: newController(min(l.adaptive.start, l.ceilingOf(k.key))), activeAt: now}
	}
	return k.learner
}

// silence returns how long the lane has been neither active nor paused.
func (a *learner) silence(now instant) time.Duration { return now - max(a.activeAt, a.pausedUntil) }

func (a *learner) expired(now instant) bool {
	return a.quota.open == 0 && a.silence(now) >= memory && now >= a.quota.resetAt
}

// feedbackHold says why k must not start t yet, and until when. With no time,
// the lane is looked at again when one of its tasks ends.
func (l *Limiter) feedbackHold(k *lane, t *task) (Reason, instant) {
	switch {
	case t.resumes:
	case l.adaptive != nil:
		now := l.now()
		a := l.learnerOf(k, now)
		if a.silence(now) > longestPause && k.tasks.len == 1 && t.history == nil && a.gaveUp == nil {
			a.refusingSince = 0 // nobody was asking
		}
		if reason, until := a.hold(now, k.used, t.weight); reason != NotHeld {
			return reason, until
		}
		return a.quota.hold(now, k.used)
	case k.pausedUntil == 0:
	case k.pausedUntil > l.now():
		return HeldByThrottle, k.pausedUntil
	default:
		k.pausedUntil = 0
	}
	return NotHeld, 0
}

// noteAdmitted is called when t, which may be on its way back from Yield, has
// been given its slots.
func (l *Limiter) noteAdmitted(t *task) {
	if l.adaptive == nil || t.resumes {
		return
	}
	a, now := t.lane.learner, l.now()
	if a.refusingSince != 0 && a.gaveUp == nil {
		// A long wait for a slot or the rate says little about the downstream.
		a.refusingSince += max(a.silence(now)-longestPause, 0)
	}
	a.activeAt, a.gaveUp = now, nil // but refusingSince stands until something gets through
	t.departure = a.started(now, t.weight, l.loadOf(t.lane, 0))
	t.serial, t.reported, t.keptOrder = a.quota.started(), false, 0
}

// noteUnclaimed is called when t was admitted but does not start after all.
func (l *Limiter) noteUnclaimed(t *task) {
	if l.adaptive != nil && !t.resumes {
		t.lane.learner.quota.open--
	}
}

// loadOf returns k's load, as it was before freed slots were given back.
func (l *Limiter) loadOf(k *lane, freed int) load {
	return load{used: k.used + freed, backlog: k.tasks.len > 0, ceiling: l.ceilingOf(k.key)}
}

// noteEnded is called when an attempt of t has ended and freed its slots.
// It reports whether t is to be tried again without spending a retry.
func (l *Limiter) noteEnded(t *task, o *outcome) (free bool) {
	k := t.lane
	if l.adaptive == nil {
		if o.throttle != nil {
			l.pauseLane(k, o.throttle.wait)
		}
		return false
	}
	a, now := k.learner, l.now()
	a.activeAt = now
	if !t.reported {
		a.quota.unreported(now, t.serial)
		l.giveUpOnQuota(k, now)
	}
	switch {
	case o.throttle != nil:
		return l.noteRefusal(t, o, now)
	case t.ctx.Err() != nil:
	case o.err == nil || o.final && !o.panicked: // a final error is an answer too
		a.succeeded(now, t.departure, l.loadOf(k, t.weight))
		a.acquit(t, l.order)
		fallthrough
	default:
		if a.refusingSince = 0; now >= a.pausedUntil {
			a.gaveUp = nil
		}
	}
	a.crowding.count(now, k.used+t.weight)
	return false
}

func (l *Limiter) noteQuota(h *holder, remaining int, reset time.Duration) {
	k, _ := l.slotsOf(h)
	switch t := h.record; {
	case l.adaptive == nil:
		if remaining == 0 {
			l.pauseLane(k, reset)
		}
	case t.reported:
	default:
		now := l.now()
		t.reported = true
		k.learner.quota.reported(now, t.serial, remaining, reset)
		l.giveUpOnQuota(k, now)
		l.review(k)
	}
}

// pauseLane keeps k, which has no learner, from starting anything for d.
func (l *Limiter) pauseLane(k *lane, d time.Duration) {
	if d == 0 {
		return
	}
	k.pausedUntil = max(k.pausedUntil, after(l.now(), d))
	l.sharePause(k.key, d)
	l.review(k)
}

// remembers reports whether an idle lane is worth keeping.
func (l *Limiter) remembers(k *lane) bool {
	if a := k.learner; a != nil {
		learned := a.limit() != a.start || a.pausedUntil != 0 || a.quota.resetAt != 0
		return learned && !a.expired(l.now())
	}
	return k.pausedUntil != 0 && k.pausedUntil > l.now()
}

// limitOf returns how many slots k may use at present.
func (l *Limiter) limitOf(k *lane) int {
	switch {
	case k.learner != nil:
		return min(l.ceilingOf(k.key), k.learner.limit())
	case l.adaptive != nil:
		return min(l.ceilingOf(k.key), l.adaptive.start)
	}
	return l.ceilingOf(k.key)
}

// ceilingOf returns the most slots that key may ever use.
func (l *Limiter) ceilingOf(key string) int {
	if l.perKey > 0 && key != "" {
		return min(l.limit, l.perKey)
	}
	return l.limit
}
