package atmost_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/atmost/atmost"
)

// hurry makes l's queue, whose limit is 1, move so fast that waits count as brief.
func hurry(t *testing.T, l *atmost.Limiter) {
	t.Helper()
	for range 200 {
		slot := hold(t, l)
		waiter := async(func() error { return l.Do(bg, succeed) })
		time.Sleep(time.Microsecond)
		slot.Release()
		must(t, <-waiter)
	}
}

// waitInAFastQueue leaves a task that must not run waiting behind slot.
func waitInAFastQueue(t *testing.T, l *atmost.Limiter, run entry) (slot atmost.Slot, cancel context.CancelFunc, ended <-chan error) {
	t.Helper()
	hurry(t, l)
	slot = hold(t, l)
	ctx, cancel := context.WithCancel(bg)
	return slot, cancel, async(func() error {
		return run(ctx, l, func(context.Context) error { t.Error("it ran"); return nil })
	})
}

func TestInAFastQueueACancelledTaskLeavesWithinAMillisecond(t *testing.T) {
	eachEntry(t, func(t *testing.T, run entry) {
		l := atmost.New(1)
		slot, cancel, ended := waitInAFastQueue(t, l, run)
		began := time.Now()
		cancel()
		is(t, <-ended, context.Canceled)
		if took := time.Since(began); took > time.Millisecond {
			t.Errorf("it left after %v", took)
		}
		counts(t, l, 1, 0)
		slot.Release()
	})
}

func TestInAFastQueueACancelledTaskNeverRuns(t *testing.T) {
	eachEntry(t, func(t *testing.T, run entry) {
		l := atmost.New(1)
		slot, cancel, ended := waitInAFastQueue(t, l, run)
		cancel()
		slot.Release()
		is(t, <-ended, context.Canceled)
	})
}

func TestInAFastQueueACancelledTaskMakesRoomAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := atmost.New(1, atmost.MaxWaiting(1, atmost.Reject))
		hurry(t, l)
		slot := hold(t, l)
		ctx, cancel := context.WithCancel(bg)
		must(t, l.Go(ctx, nothing))
		cancel()
		equal(t, "Waiting", l.Stats().Waiting, 0)
		ctx, cancel = context.WithCancel(bg)
		must(t, l.Go(ctx, nothing))
		cancel()
		must(t, l.Go(bg, nothing))
		slot.Release()
		must(t, l.Wait(bg))
	})
}

func TestInAFastQueueATaskStillLendsItsSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := atmost.New(1)
		hurry(t, l)
		began := time.Now()
		must(t, l.Do(bg, func(ctx context.Context) error { return l.Do(ctx, succeed) }))
		equal(t, "the wait with the task's context", time.Since(began), 0)
		must(t, l.Do(bg, func(context.Context) error { return l.Do(bg, succeed) }))
		if took := time.Since(began); took > time.Millisecond {
			t.Errorf("without it the wait took %v", took)
		}
	})
}

func TestEachOfManyTasksHasItsOwnTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := atmost.New(3)
		for i := range 3000 {
			timeout := time.Duration(i/1000) * time.Second
			must(t, l.Go(bg, func(ctx context.Context) {
				deadline, ok := ctx.Deadline()
				if ok != (timeout > 0) || ok && time.Until(deadline) != timeout || ctx.Err() != nil {
					t.Errorf("task %d has %v left and the error %v", i, time.Until(deadline), ctx.Err())
				}
				time.Sleep(time.Millisecond)
			}, atmost.Timeout(timeout)))
		}
		must(t, l.Wait(bg))
	})
}

// Callers that never wait take their slots without the lock, while others look,
// change the limit and wait for the limiter to be idle.
func TestCallersThatSkipTheLockKeepTheLimitAndTheCounts(t *testing.T) {
	const callers, calls, limit = 6, 3000, 4
	l := atmost.New(limit)
	var g gauge
	var failed atomic.Int64
	work := func(context.Context) error { g.add(1); g.add(-1); return nil }
	var wg, watcher sync.WaitGroup
	for range callers {
		wg.Go(func() {
			var stale atmost.Slot
			for i := range calls {
				switch {
				case i%2 == 0:
					slot := hold(t, l)
					stale.Release()
					_ = work(bg)
					slot.Release()
					stale = slot
				case i%101 == 0:
					failed.Add(1)
					is(t, l.Do(bg, func(context.Context) error { return errors.ErrUnsupported }), errors.ErrUnsupported)
				default:
					must(t, l.Do(bg, work))
				}
			}
		})
	}
	done := make(chan struct{})
	watcher.Go(func() {
		for i := 0; ; i++ {
			select {
			case <-done:
				return
			case <-time.After(200 * time.Microsecond):
			}
			if s := l.Stats(); s.Running > limit || s.Started != s.Succeeded+s.Failed+int64(s.Running) {
				t.Errorf("the counts are %+v", s)
			}
			if l.SetLimit(limit - i%2); i%8 == 0 {
				must(t, l.Wait(bg))
			}
		}
	})
	wg.Wait()
	close(done)
	watcher.Wait()
	equal(t, "Running", l.Stats().Running, 0)
	equal(t, "the totals", l.Stats().Totals, atmost.Totals{Started: callers * calls, Succeeded: callers*calls - failed.Load(), Failed: failed.Load()})
	if peak := g.peak.Load(); peak > limit {
		t.Errorf("%d ran at once", peak)
	}
}

func TestInAFastQueueClearDoesNotCountACancelledTask(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := atmost.New(1)
		hurry(t, l)
		defer hold(t, l).Release()
		ctx, cancel := context.WithCancel(bg)
		f := atmost.Submit(ctx, l, one)
		cancel()
		synctest.Wait()
		equal(t, "cleared", l.Clear(), 0)
		is(t, errOf(f), context.Canceled)
	})
}

// With far more slots than CPUs, another worker is on its way for as long as the Map lasts.
func TestACancelledTaskLeavesWhileWorkersKeepComing(t *testing.T) {
	l := atmost.New(20_000)
	cancelled := sync.OnceValue(func() *atmost.Future[int] {
		ctx, cancel := context.WithCancel(bg)
		defer cancel()
		return atmost.Submit(ctx, l, one, atmost.Delay(time.Hour))
	})
	giveUp := time.Now().Add(5 * time.Second)
	is(t, atmost.Each(bg, l, make([]struct{}, 1<<19), func(context.Context, struct{}) error {
		select {
		case <-cancelled().Done():
			return errOf(cancelled())
		default:
		}
		for began := time.Now(); time.Since(began) < 20*time.Microsecond; {
			if began.After(giveUp) {
				return errBoom
			}
		}
		return nil
	}), context.Canceled)
}

func TestTimeGoesOnAfterACallThatDidNotWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := atmost.New(1, atmost.PerKey(1, atmost.Rate(1, time.Second)))
		must(t, l.Do(bg, succeed))
		runtime.GC() // so that the next call must take the lock for the same slot
		runtime.GC()
		must(t, l.Do(bg, succeed))
		time.Sleep(time.Hour)
		began := time.Now()
		must(t, l.Do(bg, succeed, atmost.Key("a")))
		must(t, l.Do(bg, succeed, atmost.Key("a")))
		equal(t, "the time between two starts", time.Since(began), time.Second)
	})
}

func TestAStreamAmongCallsThatSkipTheLockLeavesNothingOfItsBubble(t *testing.T) {
	l := atmost.New(1)
	synctest.Test(t, func(t *testing.T) {
		for range atmost.Stream(bg, l, slices.Values(upTo(1)), valued(succeed), atmost.LookAhead(1)) {
			synctest.Wait()
			must(t, l.Do(bg, succeed))
		}
	})
	l.SetLimit(2)
	equal(t, "the limit", l.Stats().Limit, 2)
}

func TestAUniqueTaskSaysHowLongItWaitedForARetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(bg, time.Second)
		defer cancel()
		err := entries["Submit"](ctx, atmost.New(1), func(context.Context) error { return errBoom },
			atmost.Unique("a"), atmost.Retry(1), atmost.Backoff(time.Hour, time.Hour))
		if !strings.Contains(err.Error(), "waited 1s") {
			t.Errorf("the error is %q", err)
		}
	})
}
