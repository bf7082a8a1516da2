package redislimit_test

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"log"
	"os"
	"os/exec"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/atmost/atmost"
	"github.com/atmost/atmost/redislimit"
)

const planVariable = "REDISLIMIT_TEST_PLAN"

// A plan is what a process of the test is to do.
type plan struct {
	Addrs      []string // several for a Cluster
	MasterName string
	Name       string
	Lease      time.Duration
	Limit      int
	Callers    int // goroutines, each of which runs task after task
	Length     time.Duration
}

// An event is the start or the end of a task.
type event struct {
	At     time.Time
	Change int    // in the number running
	Cause  string // of its cancellation
}

// work follows a plan until standard input ends, and prints events.
func work(text string) {
	var p plan
	if err := json.Unmarshal([]byte(text), &p); err != nil {
		log.Fatal(err)
	}
	client := redis.NewUniversalClient(&redis.UniversalOptions{Addrs: p.Addrs, MasterName: p.MasterName})
	l := atmost.New(p.Limit, atmost.Shared(redislimit.New(client, p.Name, redislimit.Lease(p.Lease))))
	say := func(e event) { _ = json.NewEncoder(os.Stdout).Encode(e) }
	running, stop := context.WithCancel(bg)
	for range p.Callers {
		go func() {
			for running.Err() == nil {
				_ = l.Do(running, func(ctx context.Context) error {
					say(event{At: time.Now(), Change: 1})
					select {
					case <-ctx.Done():
					case <-time.After(p.Length):
					}
					end := event{At: time.Now(), Change: -1}
					if ctx.Err() != nil && running.Err() == nil {
						end.Cause = context.Cause(ctx).Error()
					}
					say(end)
					return nil
				})
			}
		}()
	}
	_, _ = io.Copy(io.Discard, os.Stdin)
	stop()
	if err := l.Shutdown(bg); err != nil {
		log.Fatal(err)
	}
}

type process struct {
	*exec.Cmd
	t     *testing.T
	stdin io.Closer
	read  chan struct{} // closed at the end of its output

	mu     sync.Mutex
	events []event
}

// spawn starts a process. What the plan leaves out is the fleet's.
func (f *fleet) spawn(p plan) *process {
	if p.Addrs == nil {
		p.Addrs = []string{f.Addr}
	}
	p.Name, p.Lease, p.Length = cmp.Or(p.Name, name), f.lease, cmp.Or(p.Length, time.Hour)
	text, err := json.Marshal(p)
	must(f.t, err)
	c := &process{Cmd: exec.Command(os.Args[0]), t: f.t, read: make(chan struct{})}
	c.Env, c.Stderr = append(os.Environ(), planVariable+"="+string(text), "GORACE=atexit_sleep_ms=0"), os.Stderr
	c.stdin, err = c.StdinPipe()
	must(f.t, err)
	stdout, err := c.StdoutPipe()
	must(f.t, err)
	must(f.t, c.Start())
	go func() {
		defer close(c.read)
		for lines := bufio.NewScanner(stdout); lines.Scan(); {
			var e event
			if json.Unmarshal(lines.Bytes(), &e) == nil {
				c.mu.Lock()
				c.events = append(c.events, e)
				c.mu.Unlock()
			}
		}
	}()
	f.t.Cleanup(c.kill)
	return c
}

func (c *process) kill() {
	_ = c.Process.Kill() // it may have ended
	_ = c.Wait()
}

// stop lets the process end in good order.
func (c *process) stop() {
	c.t.Helper()
	c.stdin.Close()
	receive(c.t, "the process ends", c.read)
	must(c.t, c.Wait())
}

func (c *process) seen() []event {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.events)
}

// event waits for the event of index i.
func (c *process) event(i int) event {
	c.t.Helper()
	eventually(c.t, "the process gets on", func() bool { return len(c.seen()) > i })
	return c.seen()[i]
}

// A crew is processes that follow the same plan.
type crew []*process

func (f *fleet) spawnCrew(n int, p plan) (c crew) {
	for range n {
		c = append(c, f.spawn(p))
	}
	return c
}

// progress waits until each process has run another ten tasks.
func (c crew) progress() {
	c[0].t.Helper()
	for _, p := range c {
		p.event(len(p.seen()) + 20)
	}
}

func (c crew) stop() {
	for _, p := range c {
		p.stop()
	}
}

// peak returns the most tasks that ran at once, outside the period from..to.
func (c crew) peak(from, to time.Time) (peak int) {
	var events []event
	for _, p := range c {
		events = append(events, p.seen()...)
	}
	slices.SortStableFunc(events, func(a, b event) int { return a.At.Compare(b.At) })
	running := 0
	for _, e := range events {
		if running += e.Change; e.At.Before(from) || e.At.After(to) {
			peak = max(peak, running)
		}
	}
	return peak
}

func (c crew) peakEver() int { return c.peak(time.Time{}, time.Time{}) }
