package atmost_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/atmost/atmost"
)

// A trouble is what an attempt meets in place of a success.
type trouble func(context.Context) error

func faults(context.Context) error    { return errBoom }
func refuses(context.Context) error   { return atmost.Throttled(errBoom, 0) }
func denies(context.Context) error    { return atmost.MaybeThrottled(errBoom) }
func hangs(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }

// A troubled downstream has bad items, random faults, a limit and one outage, all at once.
type troubled struct {
	latency     time.Duration
	limit       int
	noise       float64
	bad         []bool
	badMeets    trouble
	outageMeets trouble
	from        time.Time // the first attempt after this is refused, and the outage begins
	length      time.Duration

	mu     sync.Mutex
	random *rand.Rand
	busy   int
	back   time.Time
}

// receive returns the trouble, if any, and how long the reply takes. Replies overtake each other.
func (d *troubled) receive(item int) (trouble, time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	takes := d.latency * time.Duration(800+d.random.IntN(400)) / 1000
	switch now := time.Now(); {
	case d.back.IsZero() && now.After(d.from):
		d.back = now.Add(d.length)
		return refuses, takes / 10
	case now.Before(d.back):
		return d.outageMeets, takes / 10
	case d.busy >= d.limit:
		return refuses, takes / 10
	case d.bad[item]:
		return d.badMeets, takes / 10
	case d.random.Float64() < d.noise:
		return faults, takes / 10
	}
	d.busy++
	return nil, takes
}

func (d *troubled) call(ctx context.Context, item int) error {
	meets, takes := d.receive(item)
	if time.Sleep(takes); meets != nil {
		return meets(ctx)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.busy--
	return nil
}

func TestAdaptiveLosesNothingToMixedTrouble(t *testing.T) {
	const items = 300
	seeds := []uint64{1148, 2268, 2887, 3047, 3427, 4748, 5048, 5725} // each has shown a loss or a crawl
	for seed := range uint64(*closedLoops) {
		seeds = append(seeds, seed)
	}
	for _, seed := range seeds {
		bubble(t, fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 1))
			d := &troubled{
				random: random, latency: oneOf(random, tenth/10, tenth, time.Second),
				limit: oneOf(random, 64, 64, 4, 10), noise: oneOf(random, 0, 0, 0.02, 0.1), bad: make([]bool, items),
				badMeets: oneOf(random, faults, refuses, denies, hangs), outageMeets: oneOf(random, faults, refuses, denies, hangs),
				length: oneOf(random, 0, 5*time.Second, 30*time.Second, 59*time.Second),
			}
			d.from = time.Now().Add(time.Duration(20 * random.Float64() * float64(d.latency)))
			badShare := oneOf(random, 0, 0.01, 0.05, 0.3)
			for item := range d.bad {
				d.bad[item] = random.Float64() < badShare
			}
			l := atmost.New(64, atmost.Adaptive())
			ctx, cancel := context.WithTimeout(bg, 10*time.Hour)
			defer cancel()
			must(t, l.Do(ctx, succeed))
			callers, gap := oneOf(random, 10, items), oneOf(random, time.Microsecond, d.latency/2)
			began := time.Now()
			inTurn(callers, items, func(item int) {
				time.Sleep(time.Until(began.Add(time.Duration(item) * gap)))
				err := l.Do(ctx, func(ctx context.Context) error { return d.call(ctx, item) }, atmost.Retry(3), atmost.Timeout(10*time.Second))
				if err != nil && !d.bad[item] {
					t.Errorf("item %d, at %v: %v", item, time.Since(began), err)
				}
			})
			must(t, ctx.Err())
		})
	}
}
