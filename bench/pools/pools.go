package main

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/alitto/pond/v2"
	"github.com/bytedance/gopkg/util/gopool"
	"github.com/destel/rill"
	"github.com/gammazero/workerpool"
	"github.com/panjf2000/ants/v2"
	"github.com/sourcegraph/conc/pool"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/atmost/atmost"
)

// An opener makes a pool for one task. Every adapter builds its closures here,
// so that none pays for an allocation per task that its pool does not need.
type opener func(limit int, task func()) (submit, wait func())

func openGo(limit int, task func()) (submit, wait func()) {
	l, fn := atmost.New(limit), func(context.Context) { task() }
	return func() { check(l.Go(ctx, fn)) }, func() { check(l.Wait(ctx)) }
}

func openGroup(limit int, task func()) (submit, wait func()) {
	g, fn := atmost.New(limit).Group(ctx), func(context.Context) error { task(); return nil }
	return func() { g.Go(fn) }, func() { check(g.Wait()) }
}

func openErrgroup(limit int, task func()) (submit, wait func()) {
	g, _ := errgroup.WithContext(ctx)
	g.SetLimit(limit)
	fn := func() error { task(); return nil }
	return func() { g.Go(fn) }, func() { check(g.Wait()) }
}

type peer struct {
	name string
	open opener
}

var peers = []peer{
	{"errgroup", openErrgroup},
	{"semaphore", func(limit int, task func()) (submit, wait func()) {
		s := semaphore.NewWeighted(int64(limit))
		fn := func() { task(); s.Release(1) }
		return func() { check(s.Acquire(ctx, 1)); go fn() }, func() { check(s.Acquire(ctx, int64(limit))) }
	}},
	{"ants", func(limit int, task func()) (submit, wait func()) {
		p, err := ants.NewPool(limit)
		check(err)
		var wg sync.WaitGroup
		fn := func() { task(); wg.Done() }
		return func() { wg.Add(1); check(p.Submit(fn)) }, func() { wg.Wait(); p.Release() }
	}},
	{"pond", func(limit int, task func()) (submit, wait func()) {
		p := pond.NewPool(limit)
		return func() { check(p.Go(task)) }, p.StopAndWait
	}},
	{"conc", func(limit int, task func()) (submit, wait func()) {
		p := pool.New().WithMaxGoroutines(limit)
		return func() { p.Go(task) }, p.Wait
	}},
	{"rill", func(limit int, task func()) (submit, wait func()) {
		in, done := make(chan rill.Try[struct{}], limit), make(chan error)
		go func() { done <- rill.ForEach(in, limit, func(struct{}) error { task(); return nil }) }()
		return func() { in <- rill.Try[struct{}]{} }, func() { close(in); check(<-done) }
	}},
	{"workerpool", func(limit int, task func()) (submit, wait func()) {
		p := workerpool.New(limit)
		return func() { p.Submit(task) }, p.StopWait
	}},
	{"gopool", func(limit int, task func()) (submit, wait func()) {
		p := gopool.NewPool("bench", int32(limit), gopool.NewConfig())
		var wg sync.WaitGroup
		fn := func() { task(); wg.Done() }
		return func() { wg.Add(1); p.Go(fn) }, wg.Wait
	}},
	{reference, func(limit int, task func()) (submit, wait func()) {
		tasks := make(chan func(), 1024)
		var wg sync.WaitGroup
		for range limit {
			wg.Go(func() {
				for fn := range tasks {
					fn()
				}
			})
		}
		return func() { tasks <- task }, func() { close(tasks); wg.Wait() }
	}},
}

// versus makes a row of one job, done by ours and by every peer.
func versus(name string, ours opener, job func(open opener, n int)) row {
	r := row{name: name, atmost: func(n int) { job(ours, n) }}
	for _, p := range peers {
		r.peers = append(r.peers, contestant{p.name, func(n int) { job(p.open, n) }})
	}
	return r
}

// flood returns the job of submitting tasks as fast as the producers can.
func flood(limit, producers int, task func()) func(opener, int) {
	return func(open opener, n int) {
		submit, wait := open(limit, task)
		spread(producers, n, submit)
		wait()
	}
}

// spread calls fn n times, from several goroutines.
func spread(goroutines, n int, fn func()) {
	if goroutines == 1 {
		for range n {
			fn()
		}
		return
	}
	var wg sync.WaitGroup
	for i := range goroutines {
		wg.Go(func() {
			for range (n + i) / goroutines {
				fn()
			}
		})
	}
	wg.Wait()
}

var limits = []int{2, 16, 1024}

// plainRows times Go and Group.Go, with at least perSlot tasks for each slot.
func plainRows(task func(), perSlot int) []row {
	var rows []row
	for _, call := range []peer{{"Go", openGo}, {"Group.Go", openGroup}} {
		for _, limit := range limits {
			for _, producers := range []int{1, 16} {
				r := versus(fmt.Sprintf("%s, limit %d, %d prod.", call.name, limit, producers), call.open, flood(limit, producers, task))
				r.least = perSlot * limit
				rows = append(rows, r)
			}
		}
	}
	return rows
}

func emptyTask()    {}
func sleepingTask() { time.Sleep(time.Millisecond) }

func microsecondTask() { spin(spinsPerMicrosecond) }

var spinsPerMicrosecond = func() int {
	const trial = 1 << 20
	fastest := time.Hour
	for range 10 {
		start := time.Now()
		spin(trial)
		fastest = min(fastest, time.Since(start))
	}
	return int(trial * time.Microsecond / fastest)
}()

// spin makes n dependent multiplications.
func spin(n int) {
	x := uint64(1)
	for range n {
		x = x*6364136223846793005 + 1
	}
	runtime.KeepAlive(&x)
}
