//go:build linux

package main

import (
	"fmt"
	"net"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
)

// askService is a job. The service answers with its exit code.
const askService = `read -r code < /dev/tcp/127.0.0.1/$1 && echo "$2" && exit "$code"`

// A hiddenLimit is a service that refuses what is above a limit which it does not state.
type hiddenLimit struct {
	name      string
	jobs      int
	work      time.Duration
	atOnce    int64 // or:
	perSecond int
	burst     int // of a bucket; 0 for fixed windows of a second
}

var hiddenLimits = []hiddenLimit{
	{name: "5 at once, 200 ms a job", jobs: 100, work: 200 * time.Millisecond, atOnce: 5},
	{name: "12 at once, 300 ms a job", jobs: 600, work: 300 * time.Millisecond, atOnce: 12},
	{name: "2 at once, 1 s a job", jobs: 40, work: time.Second, atOnce: 2},
	{name: "10 a second, in fixed windows", jobs: 100, work: 50 * time.Millisecond, perSecond: 10},
	{name: "20 a second, in bursts of up to 20", jobs: 400, work: 50 * time.Millisecond, perSecond: 20, burst: 20},
	{name: "20 a second, in bursts of up to 4", jobs: 400, work: 50 * time.Millisecond, perSecond: 20, burst: 4},
}

// ideal is the time of a client that knows the limit, and spends the first burst at once.
func (h hiddenLimit) ideal() time.Duration {
	if h.atOnce > 0 {
		return time.Duration(h.jobs) * h.work / time.Duration(h.atOnce)
	}
	first := h.burst
	if first == 0 {
		first = h.perSecond
	}
	return time.Duration(h.jobs-first)*time.Second/time.Duration(h.perSecond) + h.work
}

// service returns a function that does one job's work, or reports a refusal.
func (h hiddenLimit) service() func() bool {
	slots, bucket := semaphore.NewWeighted(h.atOnce), rate.NewLimiter(rate.Limit(h.perSecond), h.burst)
	var mu sync.Mutex
	start, used := time.Now(), map[time.Duration]int{}
	inWindow := func() bool {
		mu.Lock()
		defer mu.Unlock()
		window := time.Since(start) / time.Second
		used[window]++
		return used[window] <= h.perSecond
	}
	return func() bool {
		switch {
		case slots.TryAcquire(1):
			defer slots.Release(1)
		case h.atOnce > 0, h.burst > 0 && !bucket.Allow(), h.burst == 0 && !inWindow():
			return false
		}
		time.Sleep(h.work)
		return true
	}
}

// run returns what the service did for one run of atmost with flags.
func (h hiddenLimit) run(flags ...string) (done, refused int64, took time.Duration, err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return 0, 0, 0, err
	}
	defer listener.Close()
	var served, refusals atomic.Int64
	serve := h.service()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				code, count := 0, &served
				if !serve() {
					code, count = 75, &refusals
				}
				count.Add(1)
				fmt.Fprintln(conn, code)
			}()
		}
	}()
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	args := append(append([]string{"run", "-q", "-j", "32"}, flags...), "bash", "-c", askService, "bash", port, ":::")
	for i := range h.jobs {
		args = append(args, strconv.Itoa(i))
	}
	start := time.Now()
	out, err := exec.Command(*atmost, args...).Output()
	if lines := strings.Count(string(out), "\n"); lines != h.jobs {
		return 0, 0, 0, fmt.Errorf("%s: %d lines of output from %d jobs (%w)", h.name, lines, h.jobs, err)
	}
	return served.Load(), refusals.Load(), time.Since(start), nil
}

// throttle runs the rows side by side, as they mostly sleep.
func throttle() error {
	rows := make([]string, len(hiddenLimits))
	var g errgroup.Group
	for i, h := range hiddenLimits {
		plain, _, _, err := h.run()
		if err != nil {
			return err
		}
		rows[i] = fmt.Sprintf("| %s | %d | %d |", h.name, h.jobs, plain)
	}
	for i, h := range hiddenLimits {
		g.Go(func() error {
			done, refused, took, err := h.run("--throttle-exit", "75")
			rows[i] += fmt.Sprintf(" %d | %d | %s | %.2fx |\n", done, refused, format(took), took.Seconds()/h.ideal().Seconds())
			return err
		})
		time.Sleep(200 * time.Millisecond) // so that their first bursts do not slow each other
	}
	err := g.Wait()
	fmt.Print("\n| Hidden limit | Jobs | Done without the flag | Done with it | Refusals | Time | Over the ideal |\n| --- | --: | --: | --: | --: | --: | --: |\n", strings.Join(rows, ""))
	return err
}
