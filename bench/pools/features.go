package main

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"time"

	"github.com/alitto/pond/v2"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
	"k8s.io/client-go/util/workqueue"

	"github.com/atmost/atmost"
)

const featureLimit = 16

var errAgain = errors.New("again")

func name(i int) string { return strconv.Itoa(i) }

// with returns the job of running empty tasks through Go, each with an option.
func with(option func(i int) atmost.TaskOption, opts ...atmost.Option) func(int) {
	return func(n int) {
		l := atmost.New(featureLimit, opts...)
		for i := range n {
			if option == nil {
				check(l.Go(ctx, nothing))
			} else {
				check(l.Go(ctx, nothing, option(i)))
			}
		}
		check(l.Wait(ctx))
	}
}

func always(o atmost.TaskOption) func(int) atmost.TaskOption {
	return func(int) atmost.TaskOption { return o }
}

// pondWith returns the job of running task on pond, which takes care of the
// limit while task adds the feature.
func pondWith(task func(i int)) func(int) {
	return func(n int) {
		p := pond.NewPool(featureLimit)
		for i := range n {
			check(p.Go(func() { task(i) }))
		}
		p.StopAndWait()
	}
}

// drain serves a client-go queue until handle has reported n items as done.
func drain[T comparable](q workqueue.TypedInterface[T], n int, add func(int), handle func(T) (done bool)) {
	var left sync.WaitGroup
	left.Add(n)
	for range featureLimit {
		go func() {
			for item, closed := q.Get(); !closed; item, closed = q.Get() {
				if handle(item) {
					left.Done()
				}
				q.Done(item)
			}
		}()
	}
	for i := range n {
		add(i)
	}
	left.Wait()
	q.ShutDown()
}

func handled[T any](T) bool { return true }

func featureRows() []row {
	const unreached = 1_000_000 // starts per millisecond
	return []row{
		{name: "Key, all distinct", atmost: with(func(i int) atmost.TaskOption { return atmost.Key(name(i)) }, atmost.PerKey(2))},
		{name: "Priority, 10 levels", atmost: with(func(i int) atmost.TaskOption { return atmost.Priority(i * 7 % 10) })},
		{name: "Weight, 1 to 4", atmost: with(func(i int) atmost.TaskOption { return atmost.Weight(1 + i%4) }),
			peers: []contestant{{"semaphore", func(n int) {
				s := semaphore.NewWeighted(featureLimit)
				for i := range int64(n) {
					check(s.Acquire(ctx, 1+i%4))
					go s.Release(1 + i%4)
				}
				check(s.Acquire(ctx, featureLimit))
			}}}},
		{name: "Rate, not reached", atmost: with(nil, atmost.Rate(unreached, time.Millisecond)),
			peers: []contestant{{"x/time/rate, pond", func(n int) {
				r := rate.NewLimiter(1000*unreached, unreached)
				pondWith(func(int) { check(r.Wait(ctx)) })(n)
			}}}},
		{name: "Unique, all distinct", atmost: with(func(i int) atmost.TaskOption { return atmost.Unique(name(i)) }),
			peers: []contestant{{"workqueue", func(n int) {
				q := workqueue.NewTyped[string]()
				drain(q, n, func(i int) { q.Add(name(i)) }, handled)
			}}}},
		{name: "Delay, 1 ms", atmost: with(always(atmost.Delay(time.Millisecond))), least: 20_000,
			peers: []contestant{{"workqueue", func(n int) {
				q := workqueue.NewTypedDelayingQueue[int]()
				drain(q, n, func(i int) { q.AddAfter(i, time.Millisecond) }, handled)
			}}}},
		{name: "Debounce, 100 names", atmost: with(func(i int) atmost.TaskOption { return atmost.Debounce(name(i%100), time.Millisecond) }), least: 20_000},
		{name: "Retry, each fails once", atmost: func(n int) {
			g := atmost.New(featureLimit).Group(ctx)
			for range n {
				err := errAgain
				g.Go(func(context.Context) (first error) { first, err = err, nil; return first }, atmost.Retry(1), atmost.Backoff(0, 0))
			}
			check(g.Wait())
		}, peers: []contestant{{"workqueue", func(n int) {
			q := workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[int](0, 0))
			drain(q, n, q.Add, func(i int) bool {
				if q.NumRequeues(i) == 0 {
					q.AddRateLimited(i)
					return false
				}
				q.Forget(i)
				return true
			})
		}}}},
		{name: "Yield", atmost: func(n int) {
			g := atmost.New(featureLimit).Group(ctx)
			for range n {
				g.Go(func(ctx context.Context) error { return atmost.Yield(ctx, succeed) })
			}
			check(g.Wait())
		}},
		{name: "NoWait", atmost: func(n int) {
			l := atmost.New(featureLimit)
			for range n {
				value(l.Acquire(ctx, atmost.NoWait())).Release()
			}
		}, peers: []contestant{{"semaphore", func(n int) {
			s := semaphore.NewWeighted(featureLimit)
			for range n {
				if s.TryAcquire(1) {
					s.Release(1)
				}
			}
		}}}},
		{name: "MaxWaiting(16, Block)", atmost: with(nil, atmost.MaxWaiting(16, atmost.Block)),
			peers: []contestant{{"pond", func(n int) {
				p := pond.NewPool(featureLimit, pond.WithQueueSize(16))
				for range n {
					check(p.Go(emptyTask))
				}
				p.StopAndWait()
			}}}},
		{name: "Adaptive", atmost: with(nil, atmost.Adaptive())},
		{name: "Observe", atmost: with(nil, atmost.Observe(func(atmost.Event) {}))},
		{name: "Map with Retry", atmost: func(n int) {
			value(atmost.Map(ctx, atmost.New(featureLimit), make([]int, n), double, atmost.Retry(3)))
		}},
		{name: "Stream, Unordered", atmost: func(n int) {
			for _, r := range atmost.Stream(ctx, atmost.New(featureLimit), count(n), double, atmost.Unordered()) {
				check(r.Err)
			}
		}},
	}
}
