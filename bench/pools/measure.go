package main

import (
	"cmp"
	"fmt"
	"math"
	"runtime"
	"slices"
	"syscall"
	"time"
)

// A contestant does a row's job: it makes its pool, runs n tasks and waits for them.
type contestant struct {
	name string
	run  func(n int)
}

// reference names the hand-written contestant, which is shown but is no peer.
const reference = "channel"

type row struct {
	name   string
	atmost func(n int)
	peers  []contestant
	least  int // tasks per timing
	procs  int // GOMAXPROCS, if not the default
}

type timing struct {
	name            string
	ns, cpu, allocs float64 // per task
}

type outcome struct {
	row               string
	atmost, peer, ref timing
}

// measure times the contestants in turns, so that a noisy moment hits them alike.
func measure(r row) outcome {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(r.procs))
	field := []contestant{{"atmost", r.atmost}}
	if !*alone {
		field = append(field, r.peers...)
	}
	sizes := make([]int, len(field))
	for i, c := range field {
		sizes[i] = calibrate(c, max(r.least, 1))
	}
	timings := make([][]timing, len(field))
	for range *rounds {
		for i, c := range field {
			timings[i] = append(timings[i], once(c, sizes[i]))
		}
	}
	o := outcome{row: r.name, atmost: median(timings[0])}
	for _, ts := range timings[1:] {
		switch t := median(ts); {
		case t.name == reference:
			o.ref = t
		case o.peer.name == "" || t.ns < o.peer.ns:
			o.peer = t
		}
	}
	return o
}

// calibrate returns a multiple of n that keeps c busy for about one timing.
func calibrate(c contestant, n int) int {
	for {
		took := once(c, n).ns * float64(n)
		if took > float64(*duration)/4 {
			return n * max(1, int(math.Round(float64(*duration)/took)))
		}
		n *= min(max(2, int(float64(*duration)/4/took)), 50)
	}
}

func once(c contestant, n int) timing {
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	cpuBefore, start := cpuTime(), time.Now()
	c.run(n)
	took, cpu := time.Since(start), cpuTime()-cpuBefore
	runtime.ReadMemStats(&after)
	return timing{c.name, float64(took) / float64(n), float64(cpu) / float64(n), float64(after.Mallocs-before.Mallocs) / float64(n)}
}

// cpuTime returns what the process has used, on all cores.
func cpuTime() time.Duration {
	var u syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &u))
	return time.Duration(u.Utime.Nano() + u.Stime.Nano())
}

func median(ts []timing) timing {
	slices.SortFunc(ts, func(a, b timing) int { return cmp.Compare(a.ns, b.ns) })
	return ts[len(ts)/2]
}

func table(section string, rows []row) []outcome {
	var outcomes []outcome
	var wall, cpu []float64
	for _, r := range rows {
		if !selected.MatchString(section + "/" + r.name) {
			continue
		}
		if outcomes == nil {
			fmt.Printf("\n| %s | atmost, ns | CPU | allocs | fastest peer | ns | CPU | ratio | CPU ratio | channel, ns |\n|---|--:|--:|--:|---|--:|--:|--:|--:|--:|\n", section)
		}
		o := measure(r)
		outcomes = append(outcomes, o)
		ratios := " | "
		if o.peer.name != "" {
			wall, cpu = append(wall, o.peer.ns/o.atmost.ns), append(cpu, o.peer.cpu/o.atmost.cpu)
			ratios = fmt.Sprintf("%.2f | %.2f", wall[len(wall)-1], cpu[len(cpu)-1])
		}
		fmt.Printf("| %s | %s | %s | %.2f | %s | %s | %s | %s | %s |\n",
			r.name, o.atmost, nanoseconds(o.atmost.cpu), o.atmost.allocs, o.peer.name, o.peer, nanoseconds(o.peer.cpu), ratios, o.ref)
	}
	if len(wall) > 1 {
		fmt.Printf("| geometric mean | | | | | | | %.2f | %.2f | |\n", geometricMean(wall), geometricMean(cpu))
	}
	return outcomes
}

func geometricMean(xs []float64) float64 {
	sum := 0.0
	for _, x := range xs {
		sum += math.Log(x)
	}
	return math.Exp(sum / float64(len(xs)))
}

func (t timing) String() string { return nanoseconds(t.ns) }

func nanoseconds(ns float64) string {
	switch {
	case ns == 0:
		return ""
	case ns < 100:
		return fmt.Sprintf("%.1f", ns)
	}
	return fmt.Sprintf("%.0f", ns)
}
