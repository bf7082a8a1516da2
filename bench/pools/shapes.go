package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/atmost/atmost"
)

// sizeRows time each call with a new limiter for every job of a given size.
func sizeRows() []row {
	var rows []row
	for _, r := range []row{
		versus("Go", openGo, flood(16, 1, emptyTask)),
		versus("Group.Go", openGroup, flood(16, 1, emptyTask)),
		submitRow(16), streamRow(16), mapRow(16),
	} {
		for _, size := range []int{10, 10_000, 1_000_000} {
			sized := row{name: fmt.Sprintf("%s, %d items", r.name, size), atmost: inJobsOf(size, r.atmost), least: size}
			for _, p := range r.peers {
				sized.peers = append(sized.peers, contestant{p.name, inJobsOf(size, p.run)})
			}
			rows = append(rows, sized)
		}
	}
	return rows
}

func inJobsOf(size int, run func(int)) func(int) {
	return func(n int) {
		for range n / size {
			run(size)
		}
	}
}

func shapeRows() []row {
	const burst = 100
	bursts := versus("bursts of 100, idle between", openGo, func(open opener, n int) {
		var wg sync.WaitGroup
		submit, wait := open(16, wg.Done)
		for range n / burst {
			wg.Add(burst)
			for range burst {
				submit()
			}
			wg.Wait()
		}
		wait()
	})
	bursts.least = burst

	longTail := versus("1 µs tasks, 1 in 100 sleeps 1 ms", openGo, func(open opener, n int) {
		var started atomic.Int64
		flood(16, 1, func() {
			if started.Add(1)%100 == 0 {
				sleepingTask()
			}
			microsecondTask()
		})(open, n)
	})
	longTail.least = 10_000

	skewed := row{name: "Zipf keys with PerKey(2)", atmost: func(n int) {
		zipf := rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.2, 1, 100_000)
		with(func(int) atmost.TaskOption { return atmost.Key(name(int(zipf.Uint64()))) }, atmost.PerKey(2))(n)
	}}

	rows := []row{bursts, longTail, skewed}
	for _, procs := range []int{1, 16} {
		for _, r := range []row{
			versus("Go, 1 prod.", openGo, flood(16, 1, emptyTask)),
			versus("Go, 16 prod.", openGo, flood(16, 16, emptyTask)),
			submitRow(16), streamRow(16), mapRow(16), acquireRow(2, 16),
		} {
			r.name, r.procs = fmt.Sprintf("GOMAXPROCS %d: %s", procs, r.name), procs
			rows = append(rows, r)
		}
	}
	return rows
}

// bySize prints atmost's time for each row in jobs of three sizes.
func bySize(section, title string, sizes [3]int, rows []row) {
	header := sync.OnceFunc(func() {
		fmt.Printf("\n| %s | %d | %d | %d |\n|---|--:|--:|--:|\n", title, sizes[0], sizes[1], sizes[2])
	})
	for _, r := range rows {
		if !selected.MatchString(section + "/" + r.name) {
			continue
		}
		header()
		fmt.Printf("| %s |", r.name)
		for _, size := range sizes {
			fmt.Printf(" %s |", measure(row{atmost: inJobsOf(size, r.atmost), least: size}).atmost)
		}
		fmt.Println()
	}
}

// optionSizes is sizeRows for the other calls, and for each option.
func optionSizes() {
	rows := append([]row{acquireRow(16, 1), doRow(16, 1)}, featureRows()...)
	bySize("options", "ns per task, in jobs of this size", [3]int{10, 10_000, 1_000_000}, rows)
}

// scaling times a task's whole life in a queue of growing length.
func scaling() {
	shuffled := func(i int) int { return int(uint32(i) * 2654435761 >> 8) }
	var rows []row
	for _, kind := range []struct {
		name   string
		option func(int) atmost.TaskOption
		cancel bool
	}{
		{"plain", nil, false},
		{"random priorities", func(i int) atmost.TaskOption { return atmost.Priority(shuffled(i)) }, false},
		{"a key each", func(i int) atmost.TaskOption { return atmost.Key(name(i)) }, false},
		{"a Unique name each", func(i int) atmost.TaskOption { return atmost.Unique(name(i)) }, false},
		{"random delays, cancelled one by one", func(i int) atmost.TaskOption { return atmost.Delay(time.Hour + time.Duration(shuffled(i))*1000) }, true},
		{"a key each, cancelled one by one", func(i int) atmost.TaskOption { return atmost.Key(name(i)) }, true},
	} {
		rows = append(rows, row{name: kind.name, atmost: func(n int) { fillAndEmpty(n, kind.option, kind.cancel) }})
	}
	bySize("scaling", "ns per task, with this many waiting", [3]int{1000, 30_000, 1_000_000}, rows)
}

func fillAndEmpty(n int, option func(int) atmost.TaskOption, cancel bool) {
	l := atmost.New(16, atmost.PerKey(2), atmost.MaxWaiting(n, atmost.Reject))
	l.Pause()
	var cancels []context.CancelFunc
	for i := range n {
		ctx := ctx
		if cancel {
			var stop context.CancelFunc
			ctx, stop = context.WithCancel(context.Background())
			cancels = append(cancels, stop)
		}
		if option == nil {
			check(l.Go(ctx, nothing))
		} else {
			check(l.Go(ctx, nothing, option(i)))
		}
	}
	if !cancel {
		l.Resume()
	}
	for _, stop := range cancels {
		stop()
	}
	check(l.Wait(ctx))
}
