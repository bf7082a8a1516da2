// These are the tests of the library that use only its public API.
package atmost_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/atmost/atmost"
)

var (
	bg      = context.Background()
	errBoom = errors.New("boom")
)

// bubble runs fn in simulated time. It fails if fn leaves a goroutine blocked.
func bubble(t *testing.T, name string, fn func(t *testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { synctest.Test(t, fn) })
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func same[T comparable](t *testing.T, what string, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func inRange[N int | time.Duration](t *testing.T, what string, got, low, high N) {
	t.Helper()
	if got < low || got > high {
		t.Errorf("%s = %v, want %v to %v", what, got, low, high)
	}
}

func is(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("error = %v, want %v", got, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// counts checks how many tasks run and wait, once nothing moves.
func counts(t *testing.T, l *atmost.Limiter, running, waiting int) {
	t.Helper()
	synctest.Wait()
	if s := l.Stats(); s.Running != running || s.Waiting != waiting {
		t.Errorf("running, waiting = %d, %d, want %d, %d", s.Running, s.Waiting, running, waiting)
	}
}

func hold(t *testing.T, l *atmost.Limiter, opts ...atmost.TaskOption) atmost.Slot {
	t.Helper()
	slot, err := l.Acquire(bg, opts...)
	must(t, err)
	return slot
}

func nothing(context.Context)          {}
func succeed(context.Context) error    { return nil }
func one(context.Context) (int, error) { return 1, nil }

func sleep(d time.Duration) func(context.Context) {
	return func(context.Context) { time.Sleep(d) }
}

func errOf[T any](f *atmost.Future[T]) error {
	_, err := f.Wait(bg)
	return err
}

func recovered(fn func()) (value any) {
	defer func() { value = recover() }()
	fn()
	return nil
}

func upTo(n int) []int {
	s := make([]int, n)
	for i := range s {
		s[i] = i
	}
	return s
}

// A diary records values from many goroutines.
type diary[T any] struct {
	mu      sync.Mutex
	entries []T
}

func (d *diary[T]) add(v T) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.entries = append(d.entries, v)
}

func (d *diary[T]) all() []T {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.entries)
}

// task returns a task that records v and takes a second.
func (d *diary[T]) task(v T) func(context.Context) {
	return func(context.Context) {
		d.add(v)
		time.Sleep(time.Second)
	}
}

// A gauge measures how many run at once.
type gauge struct{ now, peak atomic.Int64 }

func (g *gauge) add(n int) {
	now := g.now.Add(int64(n))
	for peak := g.peak.Load(); now > peak && !g.peak.CompareAndSwap(peak, now); {
		peak = g.peak.Load()
	}
}

func (g *gauge) busy(d time.Duration) {
	g.add(1)
	time.Sleep(d)
	g.add(-1)
}

// An entry runs one task through one entry point, and waits for its outcome.
type entry func(context.Context, *atmost.Limiter, func(context.Context) error, ...atmost.TaskOption) error

func valued(fn func(context.Context) error) func(context.Context, int) (int, error) {
	return func(ctx context.Context, n int) (int, error) { return n, fn(ctx) }
}

// entries are the calls that take a function and return its error.
var entries = map[string]entry{
	"Do": func(ctx context.Context, l *atmost.Limiter, fn func(context.Context) error, opts ...atmost.TaskOption) error {
		return l.Do(ctx, fn, opts...)
	},
	"Submit": func(ctx context.Context, l *atmost.Limiter, fn func(context.Context) error, opts ...atmost.TaskOption) error {
		return errOf(atmost.Submit(ctx, l, func(ctx context.Context) (int, error) { return 0, fn(ctx) }, opts...))
	},
	"Group": func(ctx context.Context, l *atmost.Limiter, fn func(context.Context) error, opts ...atmost.TaskOption) error {
		g := l.Group(ctx)
		g.Go(fn, opts...)
		return g.Wait()
	},
	"Map": func(ctx context.Context, l *atmost.Limiter, fn func(context.Context) error, opts ...atmost.TaskOption) error {
		var each []atmost.MapOption
		if len(opts) > 0 {
			each = append(each, atmost.PerItem(func(int) []atmost.TaskOption { return opts }))
		}
		_, err := atmost.Map(ctx, l, []int{0}, valued(fn), each...)
		return err
	},
	"Stream": func(ctx context.Context, l *atmost.Limiter, fn func(context.Context) error, opts ...atmost.TaskOption) error {
		var each []atmost.StreamOption
		if len(opts) > 0 {
			each = append(each, atmost.PerItem(func(int) []atmost.TaskOption { return opts }))
		}
		for _, r := range atmost.Stream(ctx, l, slices.Values([]int{0}), valued(fn), each...) {
			return r.Err
		}
		return ctx.Err()
	},
}

// eachEntry runs fn in a bubble for each of entries.
func eachEntry(t *testing.T, fn func(t *testing.T, run entry)) {
	for name, run := range entries {
		bubble(t, name, func(t *testing.T) { fn(t, run) })
	}
}

// async runs fn on a goroutine until it blocks, and returns where its error will be.
func async(fn func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- fn() }()
	synctest.Wait()
	return result
}

// hour returns a context that ends a wait which would otherwise hang.
func hour(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(bg, time.Hour)
	t.Cleanup(cancel)
	return ctx
}
