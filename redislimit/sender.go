package redislimit

import (
	"context"
	"time"
)

// A sender has the goroutines that make a member's requests. They stay between them,
// since a new one would spend a tenth of a request's time on growing its stack.
// Its methods need the member's lock.
type sender struct {
	roundTrip func(context.Context)

	idle   chan struct{} // where goroutines wait; nil unless there are any
	ctx    context.Context
	cancel context.CancelFunc
}

// start has roundTrip called once. It does not wait for the call before to return:
// that ends by waking the limiter, whose observers may take longer than the lease.
func (s *sender) start() {
	if s.idle == nil {
		s.idle = make(chan struct{})
		s.ctx, s.cancel = context.WithCancel(context.Background())
	}
	select {
	case s.idle <- struct{}{}:
	default:
		go func(ctx context.Context, idle <-chan struct{}) {
			s.roundTrip(ctx)
			for range idle {
				s.roundTrip(ctx)
			}
		}(s.ctx, s.idle)
	}
}

// stop ends the goroutines, and the context of any request that is being made.
func (s *sender) stop() {
	if s.idle != nil {
		close(s.idle)
		s.cancel()
		s.idle = nil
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
