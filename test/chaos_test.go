package atmost_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/atmost/atmost"
)

// A chaos throws every call and option at one limiter from many goroutines,
// and checks the promises that hold whatever the interleaving.
type chaos struct {
	t       *testing.T
	l       *atmost.Limiter
	tick    time.Duration // the unit of sleeps, delays and timeouts
	flood   int           // the size of a burst of plain tasks
	ceiling int           // the highest limit that is ever set

	slots   gauge
	keys    [3]gauge
	names   [3][4]gauge  // by key
	owed    atomic.Int64 // tasks that Go accepted, and that have neither run nor been dropped
	watched sync.Map     // task ID to the kind of its latest event
	starts  diary[time.Time]
}

const (
	chaosPerKey = 2
	chaosRate   = 20 // per 3 ticks
)

func newChaos(t *testing.T, rng *rand.Rand, tick time.Duration, flood int, rated, observed bool) *chaos {
	c := &chaos{t: t, tick: tick, flood: flood, ceiling: []int{2, 5, 40}[rng.IntN(3)]}
	opts := []atmost.Option{atmost.PerKey(chaosPerKey, c.keyRules(rng)...), atmost.Budget("tokens", 50, tick)}
	if rng.IntN(4) == 0 {
		opts = append(opts, atmost.Aging(tick))
	}
	if !rated && rng.IntN(2) == 0 {
		opts = opts[:1] // so that the limiter is sometimes plain
	}
	if rng.IntN(2) == 0 {
		opts = append(opts, atmost.MaxWaiting(rng.IntN(4*flood), atmost.Overflow(rng.IntN(3))))
	}
	if rated {
		opts = append(opts, atmost.Rate(chaosRate, 3*tick))
	}
	if observed {
		opts = append(opts, atmost.Observe(c.observe))
	}
	if tick >= time.Second && rng.IntN(3) == 0 { // its pauses are too long for real time
		opts = append(opts, atmost.Adaptive(atmost.StartAt(1+rng.IntN(8))))
	}
	c.l = atmost.New(c.ceiling, opts...)
	return c
}

func (c *chaos) keyRules(rng *rand.Rand) []atmost.Rule {
	rules := []atmost.Rule{atmost.MaxWaiting(rng.IntN(4), atmost.Overflow(rng.IntN(3))), atmost.Rate(4, c.tick), atmost.Budget("tokens", 15, c.tick)}
	return slices.DeleteFunc(rules, func(atmost.Rule) bool { return rng.IntN(2) == 0 })
}

func (c *chaos) observe(e atmost.Event) {
	waiting := []any{atmost.TaskQueued, atmost.TaskHeld}
	before, _ := c.watched.Swap(e.ID, e.Kind)
	if !slices.Contains(map[atmost.EventKind][]any{
		atmost.TaskQueued:   {nil, atmost.TaskFinished},
		atmost.TaskHeld:     waiting,
		atmost.TaskStarted:  waiting,
		atmost.TaskDropped:  waiting,
		atmost.TaskFinished: {atmost.TaskStarted},
	}[e.Kind], before) {
		c.t.Errorf("task %d: %v came after %v", e.ID, e.Kind, before)
	}
	if e.Kind == atmost.TaskFinished || e.Kind == atmost.TaskDropped {
		c.watched.Delete(e.ID)
	}
}

// A plan is one task: its options, and what it does.
type plan struct {
	c                 *chaos
	seed              uint64
	opts              []atmost.TaskOption
	weight, key, name int // key and name are 0 for none
	depth             int
	bare              bool // it runs in a Slot, and so must Yield to wait
}

func (c *chaos) plan(rng *rand.Rand, depth int) *plan {
	p := &plan{c: c, seed: rng.Uint64(), weight: 1, depth: depth}
	if rng.IntN(3) == 0 {
		return p
	}
	maybe := func(oneIn int, option func() atmost.TaskOption) {
		if rng.IntN(oneIn) == 0 {
			p.opts = append(p.opts, option())
		}
	}
	ticks := func() time.Duration { return time.Duration(1+rng.IntN(3)) * c.tick }
	maybe(2, func() atmost.TaskOption { p.key = 1 + rng.IntN(2); return atmost.Key(strconv.Itoa(p.key)) })
	maybe(3, func() atmost.TaskOption { return atmost.Priority(rng.IntN(3)) })
	maybe(4, func() atmost.TaskOption { p.weight = 2; return atmost.Weight(2) })
	maybe(8, func() atmost.TaskOption { return atmost.Delay(ticks()) })
	maybe(8, func() atmost.TaskOption { return atmost.Debounce(strconv.Itoa(rng.IntN(2)), ticks()) })
	maybe(4, func() atmost.TaskOption { return atmost.Timeout(ticks()) })
	maybe(4, func() atmost.TaskOption { return atmost.Retry(2) })
	maybe(1, func() atmost.TaskOption { return atmost.Backoff(c.tick, 2*c.tick) })
	maybe(12, atmost.NoWait)
	maybe(4, func() atmost.TaskOption { return atmost.Cost("tokens", rng.IntN(20)) })
	maybe(12, func() atmost.TaskOption { return atmost.MaxWait(ticks()) })
	if depth == 0 { // a child that joined a parent inside Yield would wait for ever
		maybe(3, func() atmost.TaskOption { p.name = 1 + rng.IntN(3); return atmost.Unique(strconv.Itoa(p.name)) })
	}
	return p
}

func (p *plan) occupy(sign int) {
	p.c.slots.add(sign * p.weight)
	p.c.keys[p.key].add(sign * p.weight)
}

var errPlanned = errors.New("planned panic")

func (p *plan) run(ctx context.Context) error {
	c, rng := p.c, rand.New(rand.NewPCG(p.seed, 0))
	p.seed++ // the next attempt does something else
	if c.tick >= time.Second {
		c.starts.add(time.Now())
	}
	c.names[p.key][p.name].add(1)
	defer c.names[p.key][p.name].add(-1)
	p.occupy(1)
	defer p.occupy(-1)
	switch rng.IntN(12) {
	case 0:
		return errBoom
	case 1:
		return atmost.Throttled(errBoom, c.tick)
	case 2:
		panic(errPlanned)
	case 3:
		runtime.Goexit()
	case 4, 5:
		time.Sleep(c.tick)
	case 6:
		if p.depth < 2 {
			p.occupy(-1)
			defer p.occupy(1)
			return atmost.Yield(ctx, func(ctx context.Context) error { c.act(ctx, rng, p.depth+1); return nil })
		}
	case 9:
		atmost.Spent(ctx, "tokens", rng.IntN(30))
	case 8:
		if p.depth < 2 && !p.bare {
			p.occupy(-1)
			defer p.occupy(1)
			child := c.plan(rng, p.depth+1)
			c.survive(func() { _ = entries[entryNames[rng.IntN(len(entryNames))]](ctx, c.l, child.run, child.opts...) })
		}
	case 7:
		if p.depth < 2 {
			c.fire(ctx, c.plan(rng, p.depth+1))
		}
	}
	return nil
}

// fire gives p to Go.
func (c *chaos) fire(ctx context.Context, p *plan) {
	owes := int64(1)
	if p.name != 0 {
		owes = 0 // a joiner neither runs nor is dropped
	}
	c.owed.Add(owes)
	if c.l.Go(ctx, func(ctx context.Context) {
		c.owed.Add(-owes)
		c.survive(func() { _ = p.run(ctx) })
	}, append(p.opts, atmost.OnDrop(func(error) { c.owed.Add(-owes) }))...) != nil {
		c.owed.Add(-owes)
	}
}

func (c *chaos) survive(fn func()) {
	if value := recovered(fn); value != nil {
		if err, _ := value.(error); !errors.Is(err, errPlanned) {
			c.t.Errorf("unplanned panic: %v", value)
		}
	}
}

func (c *chaos) tiny(context.Context) error {
	c.slots.add(1)
	c.slots.add(-1)
	return nil
}

var (
	entryNames  = slices.Sorted(maps.Keys(entries))
	fanOutNames = []string{"Map", "Stream", "Group", "futures"}
)

// act makes one random call, and waits for it.
func (c *chaos) act(ctx context.Context, rng *rand.Rand, depth int) {
	if rng.IntN(4) == 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Duration(rng.IntN(4))*c.tick)
		defer cancel()
	}
	p := c.plan(rng, depth)
	var call func()
	switch op := rng.IntN(40); {
	case op < 20:
		run := entries[entryNames[rng.IntN(len(entryNames))]]
		call = func() { _ = run(ctx, c.l, p.run, p.opts...) }
	case op < 26:
		call = func() { c.fire(ctx, p) }
	case op < 29:
		call = func() {
			if slot, err := c.l.Acquire(ctx, p.opts...); err == nil {
				defer slot.Release()
				p.bare = true
				slot.Done(p.run(slot.Context()))
			}
		}
	case op < 35:
		fanOut, n := fanOuts[fanOutNames[rng.IntN(len(fanOutNames))]], 1+rng.IntN(c.flood)
		call = func() { _ = fanOut(ctx, c.l, n, c.tiny) }
	case op == 35 && rng.IntN(3) == 0:
		c.l.ResetKey(strconv.Itoa(1 + rng.IntN(2)))
	case op == 35:
		c.l.SetKey(strconv.Itoa(1+rng.IntN(2)), 1+rng.IntN(chaosPerKey), c.keyRules(rng)...)
	case op < 37:
		c.l.SetLimit(1 + rng.IntN(c.ceiling))
	case op == 37:
		c.l.Pause()
		time.Sleep(c.tick)
		c.l.Resume()
	case op == 38 && rng.IntN(4) == 0:
		c.l.Clear()
	default:
		if s := c.l.Stats(); s.Running < 0 || s.Running > c.ceiling || s.Waiting < s.Delayed || s.Started-s.Succeeded-s.Failed != int64(s.Running+s.Yielded) {
			c.t.Errorf("impossible stats: %+v", s)
		}
		c.l.Keys()
	}
	if call != nil {
		var wg sync.WaitGroup // of its own, because Do may end the goroutine
		wg.Go(func() { c.survive(call) })
		wg.Wait()
	}
}

// storm makes acts calls from each of 8 goroutines, and checks what is left.
func (c *chaos) storm(rng *rand.Rand, acts int) {
	var wg sync.WaitGroup
	for range 8 {
		rng := rand.New(rand.NewPCG(rng.Uint64(), 0))
		wg.Go(func() {
			for range acts {
				c.act(c.t.Context(), rng, 0)
			}
		})
	}
	wg.Wait()
	must(c.t, c.l.Wait(bg))

	atMost := func(what string, g *gauge, limit int) {
		if peak := g.peak.Load(); peak > int64(limit) {
			c.t.Errorf("%s: %d at once, with a limit of %d", what, peak, limit)
		}
	}
	atMost("overall", &c.slots, c.ceiling)
	for i := 1; i < len(c.keys); i++ {
		atMost("one key", &c.keys[i], chaosPerKey)
	}
	for key := range c.names {
		for i := 1; i < len(c.names[key]); i++ {
			atMost("one Unique name", &c.names[key][i], 1)
		}
	}
	equal(c.t, "tasks that neither ran nor were dropped, or did both", c.owed.Load(), 0)
	s := c.l.Stats()
	equal(c.t, "stats when idle", s, atmost.Stats{Limit: s.Limit, Totals: s.Totals})
	equal(c.t, "attempts that ended", s.Succeeded+s.Failed, s.Started)
	same(c.t, "busy keys", c.l.Keys())
	for id, kind := range c.watched.Range {
		c.t.Errorf("the last event of task %v was %v", id, kind)
	}
}

func TestRandomMixesOfAllOptions(t *testing.T) {
	for seed := range uint64(*seeds) {
		bubble(t, fmt.Sprint("seed ", seed), func(t *testing.T) {
			rng, rated := rand.New(rand.NewPCG(seed, 0)), seed%3 == 0
			c := newChaos(t, rng, time.Second, 60, rated, seed%4 == 0)
			c.storm(rng, 25)
			starts := c.starts.all()
			for i := chaosRate; rated && i < len(starts); i++ {
				if window := starts[i].Sub(starts[i-chaosRate]); window < 3*c.tick {
					t.Fatalf("%d starts in %v", chaosRate+1, window)
				}
			}
			// No slot was lost: one task can take them all.
			time.Sleep(time.Hour)
			c.l.SetLimit(c.ceiling)
			must(t, c.l.Do(bg, succeed, atmost.Weight(c.ceiling)))
		})
	}
}

// With ticks this short, the queue moves fast enough for waits to count as brief.
func TestRandomMixesInAFastQueue(t *testing.T) {
	for seed := range uint64(*seeds / 4) {
		bubble(t, fmt.Sprint("seed ", seed), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 1))
			newChaos(t, rng, 2*time.Microsecond, 20, seed%3 == 0, seed%4 == 0).storm(rng, 40)
		})
	}
}

var (
	seeds = flag.Int("seeds", 80, "runs of each random test")
	soak  = flag.Int64("soak", 300_000, "tasks for TestSoak to run")
)

// TestSoak keeps a few limiters busy in real time, and checks that they do not grow.
func TestSoak(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 0))
	var all []*chaos
	for i := range 6 {
		all = append(all, newChaos(t, rng, 20*time.Microsecond, 2000, false, i == 0))
	}
	var started, heapAtFirst int64
	goroutines := runtime.NumGoroutine()
	for round := 0; started < *soak && !t.Failed(); round++ {
		started = 0
		for _, c := range all {
			c.storm(rng, 50)
			started += c.l.Stats().Started
		}
		heap := heapInUse()
		if round == 0 {
			heapAtFirst = heap
		}
		if heap > heapAtFirst+2<<20 {
			t.Fatalf("after %d tasks the heap has grown from %d to %d bytes", started, heapAtFirst, heap)
		}
		if n := runtime.NumGoroutine(); n > goroutines+50 { // some are just ending
			t.Fatalf("after %d tasks there are %d goroutines, up from %d", started, n, goroutines)
		}
	}
	t.Logf("%d tasks; heap %d to %d bytes; goroutines %d to %d", started, heapAtFirst, heapInUse(), goroutines, runtime.NumGoroutine())
}
