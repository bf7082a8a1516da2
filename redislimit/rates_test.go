package redislimit_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/atmost/atmost"
)

// checkWindows gives each of three limiters so many tasks for each key. On a clock that
// only it moves, it checks that each key has its starts as soon as each window opens,
// and none a microsecond before. No limiter is told that the clock has moved.
func (f *fleet) checkWindows(join func() *atmost.Limiter, keys []string, tasks, starts int, per time.Duration) {
	t := f.t
	f.pass(time.Duration(time.Now().UnixNano())) // Status reads the real clock
	limiters := []*atmost.Limiter{join(), join(), join()}
	started := make([]atomic.Int64, len(keys))
	for _, l := range limiters {
		for i := range len(keys) * tasks {
			must(t, l.Go(bg, func(context.Context) { started[i/tasks].Add(1) }, atmost.Key(keys[i/tasks])))
		}
	}
	eventually(t, "all have joined", func() bool { return len(f.status().Processes) == len(limiters) })

	for allowed, all := int64(starts), int64(len(limiters)*tasks); ; allowed += int64(starts) {
		for i := range keys {
			eventually(t, fmt.Sprintf("key %q has had %d starts", keys[i], allowed), func() bool { return started[i].Load() >= allowed })
		}
		if allowed >= all {
			break
		}
		f.pass(per - time.Microsecond)
		is(t, join().Do(patient(t), succeed, atmost.Key(keys[0]), atmost.NoWait()), atmost.ErrBusy) // the server grants all that it can
		eventually(t, "all that was granted has run", func() bool {
			held := 0
			for _, p := range f.status().Processes {
				held += p.Slots
			}
			return held == 0
		})
		for i := range keys {
			equal(t, fmt.Sprintf("starts of key %q", keys[i]), started[i].Load(), allowed)
		}
		f.pass(time.Microsecond)
	}
	for _, l := range limiters {
		must(t, l.Wait(patient(t)))
	}
	eventually(t, "nothing is left", func() bool { return f.Client.Exists(bg, key).Val() == 0 })
}

func TestRatesHoldAcrossProcesses(t *testing.T) {
	f := newFleet(t, longLease)
	const starts, per = 4, 200 * time.Millisecond
	f.checkWindows(func() *atmost.Limiter {
		return atmost.New(8, atmost.Rate(starts, per), atmost.Rate(1000, time.Second), atmost.Shared(f.onClock()))
	}, []string{""}, 8, starts, per)
}

func TestEachKeysRateHoldsAcrossProcesses(t *testing.T) {
	f := newFleet(t, longLease)
	const per = 100 * time.Millisecond
	var keys []string
	for i := range 12 {
		keys = append(keys, fmt.Sprint(i))
	}
	f.checkWindows(func() *atmost.Limiter {
		return atmost.New(2, atmost.PerKey(2, atmost.Rate(1, per)), atmost.Shared(f.onClock()))
	}, keys, 2, 1, per)
}

// This is on the real clock. No round may be early, and a wrong timer would make
// every round late, which a busy machine does only to some.
func TestThoseWhoWaitForARateWakeOnTime(t *testing.T) {
	t.Parallel()
	const per = 200 * time.Millisecond
	rate := atmost.Rate(1, per)
	for what, opt := range map[string]atmost.Option{"overall": rate, "of a key": atmost.PerKey(3, rate)} {
		t.Run(what, func(t *testing.T) {
			f := newFleet(t, longLease)
			limiters := []*atmost.Limiter{f.limiter(3, opt), f.limiter(3, opt), f.limiter(3, opt)}
			eventually(t, "a round is on time", func() bool {
				f.awaitEmpty()
				began := time.Now()
				var round sync.WaitGroup
				for _, l := range limiters {
					round.Go(func() { equal(t, "the error", l.Do(patient(t), succeed, atmost.Key("x")), nil) })
				}
				round.Wait()
				took := time.Since(began)
				atLeast(t, "the time of three starts", took, 2*per)
				return took < 4*per
			})
		})
	}
}
