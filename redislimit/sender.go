package redislimit

import (
	"context"
	"time"
)

// A sender is the goroutine that makes a member's requests. It stays between them,
// since a new one would spend a tenth of a request's time on growing its stack.
// Its methods need the member's lock.
type sender struct {
	roundTrip func(context.Context)

	next   chan struct{} // nil unless there is a goroutine
	cancel context.CancelFunc
}

// start has roundTrip called once. The call before must have begun.
func (s *sender) start() {
	if s.next == nil {
		next := make(chan struct{}, 1)
		ctx, cancel := context.WithCancel(context.Background())
		s.next, s.cancel = next, cancel
		go func() {
			for range next {
				s.roundTrip(ctx)
			}
		}()
	}
	s.next <- struct{}{}
}

// stop ends the goroutine, and the context of any request that it is making.
func (s *sender) stop() {
	if s.next != nil {
		close(s.next)
		s.cancel()
		s.next = nil
	}
}

// withDeadline states a deadline that its maker enforces, and so needs no timer.
type withDeadline struct {
	context.Context
	deadline time.Time
}

func (c withDeadline) Deadline() (time.Time, bool) { return c.deadline, true }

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
