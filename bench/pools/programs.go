package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/alitto/pond/v2"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"

	"github.com/atmost/atmost"
	"github.com/atmost/atmost/httplimit"
)

// A load is a limit, and the goroutines that share it.
type load struct{ limit, callers int }

// programRows time the calls as servers and crawlers make them. Both sides do the
// same job, contexts included, and the tasks are otherwise empty.
func programRows() []row {
	var rows []row
	for _, shape := range []struct {
		row   func(load) row
		loads []load
	}{
		{doPerContext, []load{{24, 1}, {24, 40}, {4, 200}}},
		{goPerContext, []load{{4, 1}, {64, 8}}},
		{keyed, []load{{8, 1}, {64, 8}}},
		{timedOut, []load{{4, 1}, {64, 8}}},
		{deduplicated, []load{{8, 12}}},
		{dozen, []load{{4, 1}, {32, 1}}},
		{oneByOne, []load{{16, 1}, {16, 40}}},
		{budgeted, []load{{16, 1}}},
		{nestedMap, []load{{16, 1}}},
		{throughTransport, []load{{24, 1}, {24, 40}}},
		{throughHandler, []load{{24, 1}, {24, 40}}},
	} {
		for _, at := range shape.loads {
			r := shape.row(at)
			r.name = fmt.Sprintf("%s; limit %d, by %d", r.name, at.limit, at.callers)
			rows = append(rows, r)
		}
	}
	return rows
}

// inRequests calls fn n times, each with a context of its own, as a server does.
func (at load) inRequests(n int, fn func(context.Context)) {
	spread(at.callers, n, func() {
		ctx, cancel := context.WithCancel(context.Background())
		fn(ctx)
		cancel()
	})
}

// numbered calls fn n times, with numbers that differ from one call to the next.
func (at load) numbered(n int, fn func(i int)) {
	var callers atomic.Int64
	spread(at.callers, at.callers, func() {
		for i := int(callers.Add(1) - 1); i < n; i += at.callers {
			fn(i)
		}
	})
}

// guarded calls fn under s.
func guarded(ctx context.Context, s *semaphore.Weighted, fn func(context.Context) error) error {
	if err := s.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.Release(1)
	return fn(ctx)
}

func doPerContext(at load) row {
	return row{name: "Do, a context each", atmost: func(n int) {
		l := atmost.New(at.limit)
		at.inRequests(n, func(ctx context.Context) { check(l.Do(ctx, succeed)) })
	}, peers: []contestant{{"semaphore", func(n int) {
		s := semaphore.NewWeighted(int64(at.limit))
		at.inRequests(n, func(ctx context.Context) { check(guarded(ctx, s, succeed)) })
	}}}}
}

func goPerContext(at load) row {
	return row{name: "Go, a context each", atmost: func(n int) {
		l := atmost.New(at.limit)
		spread(at.callers, n, func() {
			ctx, cancel := context.WithCancel(context.Background())
			check(l.Go(ctx, func(context.Context) { cancel() }))
		})
		check(l.Wait(ctx))
	}, peers: []contestant{{"pond", func(n int) {
		p := pond.NewPool(at.limit)
		spread(at.callers, n, func() {
			ctx, cancel := context.WithCancel(context.Background())
			check(p.Go(func() { check(ctx.Err()); cancel() })) // it cannot watch the context
		})
		p.StopAndWait()
	}}}}
}

var hosts = func() (names [301]string) {
	for i := range names {
		names[i] = "host" + name(i) + ".example.com"
	}
	return names
}()

func keyed(at load) row {
	const perKey = 2
	return row{name: "Key with PerKey, 301 keys", least: 10 * len(hosts), atmost: func(n int) {
		l := atmost.New(at.limit, atmost.PerKey(perKey))
		at.numbered(n, func(i int) { check(l.Go(ctx, nothing, atmost.Key(hosts[i%len(hosts)]))) })
		check(l.Wait(ctx))
	}, peers: []contestant{{"pond subpools", func(n int) {
		p, subpools := pond.NewPool(at.limit), map[string]pond.Pool{}
		for _, host := range hosts {
			subpools[host] = p.NewSubpool(perKey)
		}
		at.numbered(n, func(i int) { check(subpools[hosts[i%len(hosts)]].Go(emptyTask)) })
		for _, s := range subpools {
			s.StopAndWait()
		}
		p.StopAndWait()
	}}}}
}

func timedOut(at load) row {
	// Every other task listens to its context, as one that does I/O would.
	work := func(ctx context.Context, i int) {
		if i/at.callers%2 == 0 {
			check(ctx.Err())
			return
		}
		select {
		case <-ctx.Done():
			check(ctx.Err())
		default:
		}
	}
	return row{name: "Timeout", atmost: func(n int) {
		l := atmost.New(at.limit)
		at.numbered(n, func(i int) {
			check(l.Go(ctx, func(ctx context.Context) { work(ctx, i) }, atmost.Timeout(time.Minute)))
		})
		check(l.Wait(ctx))
	}, peers: []contestant{{"pond, context", func(n int) {
		p := pond.NewPool(at.limit)
		at.numbered(n, func(i int) {
			check(p.Go(func() {
				ctx, cancel := context.WithTimeout(ctx, time.Minute)
				defer cancel()
				work(ctx, i)
			}))
		})
		p.StopAndWait()
	}}}}
}

func deduplicated(at load) row {
	const names = 5
	return row{name: "Unique, 5 names", atmost: func(n int) {
		l := atmost.New(at.limit)
		at.numbered(n, func(i int) { check(l.Do(ctx, succeed, atmost.Unique(hosts[i%names]))) })
	}, peers: []contestant{{"singleflight, semaphore", func(n int) {
		var g singleflight.Group
		s := semaphore.NewWeighted(int64(at.limit))
		fn := func() (any, error) { return nil, guarded(ctx, s, succeed) }
		at.numbered(n, func(i int) { _, err, _ := g.Do(hosts[i%names], fn); check(err) })
	}}}}
}

func dozen(at load) row {
	const size = 12
	r := row{name: "A new limiter for 12 tasks", least: size, atmost: inJobsOf(size, func(n int) { flood(at.limit, 1, emptyTask)(openGroup, n) })}
	r.peers = []contestant{{"errgroup", inJobsOf(size, func(n int) { flood(at.limit, 1, emptyTask)(openErrgroup, n) })}}
	return r
}

func oneByOne(at load) row {
	return row{name: "Submit and wait, one by one", atmost: func(n int) {
		l := atmost.New(at.limit)
		spread(at.callers, n, func() { value(atmost.Submit(ctx, l, one).Wait(ctx)) })
	}, peers: []contestant{{"pond", func(n int) {
		p := pond.NewResultPool[int](at.limit)
		spread(at.callers, n, func() { value(p.Submit(func() int { return 1 }).Wait()) })
		p.StopAndWait()
	}}}}
}

func budgeted(at load) row {
	const unreached = 1 << 40 // units a second
	return row{name: "Budget, not reached", atmost: func(n int) {
		l := atmost.New(at.limit, atmost.Budget("tokens", unreached, time.Second))
		at.numbered(n, func(i int) { check(l.Go(ctx, nothing, atmost.Cost("tokens", 100+i%50))) })
		check(l.Wait(ctx))
	}, peers: []contestant{{"pond, x/time/rate", func(n int) {
		p, r := pond.NewPool(at.limit), rate.NewLimiter(unreached, unreached)
		at.numbered(n, func(i int) { check(p.Go(func() { check(r.WaitN(ctx, 100+i%50)) })) })
		p.StopAndWait()
	}}}}
}

// nestedMap maps lists of 20 items. Nested errgroups cannot share a limit, so the
// peer has one for the lists, and a semaphore for the items.
func nestedMap(at load) row {
	const size = 20
	items := make([]int, size)
	return row{name: "Map in a Map", least: size, atmost: func(n int) {
		l := atmost.New(at.limit)
		value(atmost.Map(ctx, l, make([]int, n/size), func(ctx context.Context, _ int) ([]int, error) {
			return atmost.Map(ctx, l, items, double)
		}))
	}, peers: []contestant{{"errgroup, semaphore", func(n int) {
		s, results := semaphore.NewWeighted(int64(at.limit)), make([][]int, n/size)
		outer, ctx := errgroup.WithContext(ctx)
		outer.SetLimit(at.limit)
		for list := range results {
			outer.Go(func() error {
				inner, ctx := errgroup.WithContext(ctx)
				results[list] = make([]int, size)
				for i, v := range items {
					check(s.Acquire(ctx, 1))
					inner.Go(func() (err error) {
						defer s.Release(1)
						results[list][i], err = double(ctx, v)
						return err
					})
				}
				return inner.Wait()
			})
		}
		check(outer.Wait())
	}}}}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (fn roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return fn(req) }

// answer stands for the network, whose cost would hide that of either side.
func answer(req *http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, ContentLength: 2, Body: io.NopCloser(strings.NewReader("ok")), Request: req}, nil
}

// A holdingBody holds a slot until it is closed.
type holdingBody struct {
	io.ReadCloser
	slots   *semaphore.Weighted
	release sync.Once
}

func (b *holdingBody) Close() error {
	defer b.release.Do(func() { b.slots.Release(1) })
	return b.ReadCloser.Close()
}

var request = httptest.NewRequest(http.MethodGet, "http://127.0.0.1/", nil)

func throughTransport(at load) row {
	send := func(t http.RoundTripper, n int) {
		at.inRequests(n, func(ctx context.Context) {
			resp, err := t.RoundTrip(request.WithContext(ctx))
			check(err)
			value(io.Copy(io.Discard, resp.Body))
			check(resp.Body.Close())
		})
	}
	return row{name: "Transport", atmost: func(n int) {
		send(&httplimit.Transport{Limiter: atmost.New(at.limit), Base: roundTripper(answer)}, n)
	}, peers: []contestant{{"semaphore", func(n int) {
		s := semaphore.NewWeighted(int64(at.limit))
		send(roundTripper(func(req *http.Request) (*http.Response, error) {
			check(s.Acquire(req.Context(), 1))
			resp := value(answer(req))
			resp.Body = &holdingBody{ReadCloser: resp.Body, slots: s}
			return resp, nil
		}), n)
	}}}}
}

func throughHandler(at load) row {
	w := httptest.NewRecorder() // nothing is written to it
	inner := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	serve := func(h http.Handler, n int) {
		at.inRequests(n, func(ctx context.Context) { h.ServeHTTP(w, request.WithContext(ctx)) })
	}
	return row{name: "Handler", atmost: func(n int) {
		serve(httplimit.Handler{Limiter: atmost.New(at.limit), Next: inner}, n)
	}, peers: []contestant{{"semaphore", func(n int) {
		s := semaphore.NewWeighted(int64(at.limit))
		serve(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			check(guarded(req.Context(), s, func(context.Context) error { inner.ServeHTTP(w, req); return nil }))
		}), n)
	}}}}
}
