package main

import (
	"context"
	"fmt"
	"iter"

	"github.com/alitto/pond/v2"
	"github.com/destel/rill"
	conciter "github.com/sourcegraph/conc/iter"
	"github.com/sourcegraph/conc/stream"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/atmost/atmost"
)

// callRows times the calls other than Go and Group.Go, on empty tasks.
func callRows() []row {
	var rows []row
	for _, kind := range []func(limit int) row{submitRow, streamRow, mapRow} {
		for _, limit := range limits {
			r := kind(limit)
			r.name = fmt.Sprintf("%s, limit %d", r.name, limit)
			rows = append(rows, r)
		}
	}
	rows = append(rows, acquireRow(16, 1))
	for _, limit := range limits {
		rows = append(rows, acquireRow(limit, 16))
	}
	return append(rows, doRow(16, 1), doRow(2, 16))
}

func one(context.Context) (int, error)             { return 1, nil }
func double(_ context.Context, n int) (int, error) { return 2 * n, nil }
func succeed(context.Context) error                { return nil }
func nothing(context.Context)                      {}

func value[T any](v T, err error) T {
	check(err)
	return v
}

func count(n int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := 0; i < n && yield(i); i++ {
		}
	}
}

func submitRow(limit int) row {
	return row{name: "Submit all, then wait", atmost: func(n int) {
		l, fs := atmost.New(limit), make([]*atmost.Future[int], n)
		for i := range fs {
			fs[i] = atmost.Submit(ctx, l, one)
		}
		for _, f := range fs {
			value(f.Wait(ctx))
		}
	}, peers: []contestant{{"pond", func(n int) {
		p, fs := pond.NewResultPool[int](limit), make([]pond.ResultTask[int], n)
		for i := range fs {
			fs[i] = p.Submit(func() int { return 1 })
		}
		for _, f := range fs {
			value(f.Wait())
		}
		p.StopAndWait()
	}}}}
}

func streamRow(limit int) row {
	return row{name: "Stream", atmost: func(n int) {
		for _, r := range atmost.Stream(ctx, atmost.New(limit), count(n), double) {
			check(r.Err)
		}
	}, peers: []contestant{{"rill", func(n int) {
		for r := range rill.OrderedMap(rill.FromSeq(count(n), nil), limit, func(i int) (int, error) { return double(ctx, i) }) {
			check(r.Error)
		}
	}}, {"conc", func(n int) {
		s := stream.New().WithMaxGoroutines(limit)
		for i := range n {
			s.Go(func() stream.Callback {
				v, err := double(ctx, i)
				return func() { value(v, err) }
			})
		}
		s.Wait()
	}}}}
}

func mapRow(limit int) row {
	return row{name: "Map", atmost: func(n int) {
		value(atmost.Map(ctx, atmost.New(limit), make([]int, n), double))
	}, peers: []contestant{{"conc", func(n int) {
		m := conciter.Mapper[int, int]{MaxGoroutines: limit}
		value(m.MapErr(make([]int, n), func(i *int) (int, error) { return double(ctx, *i) }))
	}}, {"errgroup", func(n int) {
		g, ctx := errgroup.WithContext(ctx)
		g.SetLimit(limit)
		out := make([]int, n)
		for i, v := range make([]int, n) {
			g.Go(func() (err error) { out[i], err = double(ctx, v); return err })
		}
		check(g.Wait())
	}}}}
}

func acquireRow(limit, callers int) row {
	return row{name: fmt.Sprintf("Acquire, limit %d, by %d", limit, callers), atmost: func(n int) {
		l := atmost.New(limit)
		spread(callers, n, func() {
			slot, err := l.Acquire(ctx)
			check(err)
			slot.Release()
		})
	}, peers: []contestant{{"semaphore", func(n int) {
		s := semaphore.NewWeighted(int64(limit))
		spread(callers, n, func() { check(s.Acquire(ctx, 1)); s.Release(1) })
	}}, {reference, func(n int) {
		s := make(chan struct{}, limit)
		spread(callers, n, func() {
			select {
			case s <- struct{}{}:
				<-s
			case <-ctx.Done():
			}
		})
	}}}}
}

func doRow(limit, callers int) row {
	r := acquireRow(limit, callers)
	r.name = fmt.Sprintf("Do, limit %d, by %d", limit, callers)
	r.atmost = func(n int) {
		l := atmost.New(limit)
		spread(callers, n, func() { check(l.Do(ctx, succeed)) })
	}
	return r
}
