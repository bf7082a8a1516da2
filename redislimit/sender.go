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
