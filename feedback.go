package atmost

import "time"

// This file is where the outcomes of tasks act on their lane.
// All of it runs under the limiter's lock.

// feedback is the limiter's settings for it. An option that needs the hooks
// below called for every task sets the limiter's tracked.
type feedback struct{}

// A pace is what a lane has learned.
type pace struct {
	pausedUntil instant // 0 if not paused
}

// A trial is what feedback keeps on a task.
type trial struct{}

// feedbackHold says why k must not start t yet, and until when. With no time,
// the lane is looked at again when one of its tasks ends.
func (l *Limiter) feedbackHold(k *lane, t *task) (Reason, instant) {
	if k.pausedUntil == 0 || t.resumes {
		return NotHeld, 0
	}
	if k.pausedUntil > l.now() {
		return HeldByThrottle, k.pausedUntil
	}
	k.pausedUntil = 0
	return NotHeld, 0
}

// noteAdmitted is called when t, which may be on its way back from Yield, has
// been given its slots.
func (l *Limiter) noteAdmitted(*task) {}

// noteEnded is called when an attempt of t has ended and freed its slots.
// It reports whether t is to be tried again without spending a retry.
func (l *Limiter) noteEnded(t *task, o *outcome) (free bool) {
	if o.throttle != nil {
		l.pauseLane(t.lane, o.throttle.wait)
	}
	return false
}

// pauseLane keeps k from starting anything for d.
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
	return k.pausedUntil != 0 && k.pausedUntil > l.now()
}

// limitOf returns how many slots k may use at present.
func (l *Limiter) limitOf(k *lane) int {
	if l.perKey > 0 && k.key != "" {
		return min(l.limit, l.perKey)
	}
	return l.limit
}
