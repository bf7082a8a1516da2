package watchdog

import (
	"context"
	"math"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestEachContextEndsAtItsOwnLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var clock Clock
		var wg sync.WaitGroup
		for seed := range uint64(200) {
			wg.Go(func() {
				r := rand.New(rand.NewPCG(seed, 0))
				var c Context
				c.Init(t.Context(), &clock)
				child, cancel := context.WithCancel(&c)
				defer cancel()
				var limit time.Duration
				for range 1 + r.IntN(5) {
					time.Sleep(limit / 2)
					c.Reset([]time.Duration{0, math.MaxInt64}[r.IntN(2)])
					time.Sleep(time.Duration(r.IntN(100)) * time.Second)
					limit = time.Duration(1+r.IntN(100)) * time.Second
					c.Reset(limit)
				}
				began := time.Now()
				if <-child.Done(); time.Since(began) != limit || context.Cause(child) != (Expired{limit}) { //nolint:errorlint // exactly that
					t.Errorf("seed %d: %v after %v, want %v", seed, context.Cause(child), time.Since(began), limit)
				}
			})
		}
		if wg.Wait(); clock.contexts.Len() != 0 {
			t.Errorf("%d contexts are left", clock.contexts.Len())
		}
	})
}

func TestACancellationIsKeptUntilSomebodyLooks(t *testing.T) {
	var c Context
	c.Init(t.Context(), new(Clock))
	c.Cancel(context.DeadlineExceeded)
	if cause := context.Cause(&c); cause != context.DeadlineExceeded { //nolint:errorlint // exactly that
		t.Errorf("the cause is %v", cause)
	}
}
