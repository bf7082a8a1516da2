package redislimit

import "time"

// An alarm rings no later than it was last set to, and perhaps sooner. A busy member
// puts it off at every request, and moving a timer may wake a thread.
type alarm struct {
	ring  func()
	timer *time.Timer
	at    time.Time // zero unless the timer runs
}

// set takes the zero time for never.
func (a *alarm) set(now, at time.Time) {
	switch {
	case at.IsZero() && a.timer != nil:
		a.timer.Stop()
	case at.IsZero(), !a.at.IsZero() && !a.at.After(at):
		return
	case a.timer == nil:
		a.timer = time.AfterFunc(at.Sub(now), a.ring)
	default:
		a.timer.Reset(at.Sub(now))
	}
	a.at = at
}

// rang must be called on each ring.
func (a *alarm) rang() { a.at = time.Time{} }

// earliest takes the zero time for never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
