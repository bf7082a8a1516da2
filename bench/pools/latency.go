package main

import (
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/atmost/atmost"
)

var oursAndPeers = append([]peer{{"atmost", openGo}}, peers...)

// handOver times the gap from the end of one task to the start of the next,
// at limit 1 with a backlog. It includes one reading of the clock.
func handOver() {
	if !selected.MatchString("handover/") {
		return
	}
	fmt.Print("\n| from a freed slot to the next start | p50, ns | p99, ns |\n|---|--:|--:|\n")
	const n = 20_000
	report := func(name string, run func(task func())) {
		gaps := make([]time.Duration, 0, n)
		var mu sync.Mutex // in case a pool lets two run
		origin, ended := time.Now(), time.Duration(0)
		run(func() {
			now := time.Since(origin)
			mu.Lock()
			defer mu.Unlock()
			gaps = append(gaps, now-ended)
			spin(5 * spinsPerMicrosecond)
			ended = time.Since(origin)
		})
		slices.Sort(gaps)
		fmt.Printf("| %s | %d | %d |\n", name, gaps[n/2], gaps[n*99/100])
	}
	for _, p := range oursAndPeers {
		report(p.name, func(task func()) { flood(1, 1, task)(p.open, n) })
	}
	report("atmost, Acquire", func(task func()) {
		l := atmost.New(1)
		spread(4, n, func() {
			defer value(l.Acquire(ctx)).Release()
			task()
		})
	})
}

// memory weighs a waiting task, in the pools that queue them.
func memory() {
	if !selected.MatchString("memory/") {
		return
	}
	sizes := []int{10_000, 25_000, 65_000}
	fmt.Print("\n| bytes per waiting task | 10,000 | 25,000 | 65,000 |\n|---|--:|--:|--:|\n")
	for _, p := range oursAndPeers {
		if !slices.Contains([]string{"atmost", "pond", "workerpool", "gopool"}, p.name) {
			continue
		}
		fmt.Printf("| %s |", p.name)
		for _, n := range sizes {
			release := make(chan struct{})
			submit, wait := p.open(1, func() { <-release })
			before := heapBytes()
			spread(1, n, submit)
			fmt.Printf(" %.1f |", (heapBytes()-before)/float64(n))
			close(release)
			wait()
		}
		fmt.Println()
	}
}

func heapBytes() float64 {
	runtime.GC()
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return float64(m.HeapAlloc)
}
