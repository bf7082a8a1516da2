package atmost_test

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/atmost/atmost"
)

var closedLoops = flag.Int("loops", 60, "scenarios for each TestAdaptiveLosesNothing…")

// A service is a downstream in simulated time.
type service struct {
	latency time.Duration
	wait    time.Duration                // named in refusals
	refuses func(item, busy int) bool    // called under mu
	slows   func(busy int) time.Duration // stands in for latency

	mu                  sync.Mutex
	busy, peak, refused int
	starts              []time.Time
}

func (s *service) call(_ context.Context, item int) (int, error) {
	s.mu.Lock()
	s.starts = append(s.starts, time.Now())
	if s.refuses != nil && s.refuses(item, s.busy) {
		s.refused++
		s.mu.Unlock()
		time.Sleep(100 * time.Microsecond)
		return 0, atmost.Throttled(errBoom, s.wait)
	}
	s.busy++
	s.peak = max(s.peak, s.busy)
	latency := s.latency
	if s.slows != nil {
		latency = s.slows(s.busy)
	}
	s.mu.Unlock()
	time.Sleep(latency)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.busy--
	return item, nil
}

// finishes runs n items, which must all succeed, and returns how long they took.
func (s *service) finishes(t *testing.T, l *atmost.Limiter, n int, opts ...atmost.MapOption) time.Duration {
	t.Helper()
	began := time.Now()
	_, err := atmost.Map(bg, l, upTo(n), s.call, opts...)
	must(t, err)
	return time.Since(began)
}

// failures runs n items, and returns the errors by item.
func (s *service) failures(l *atmost.Limiter, n int, opts ...atmost.StreamOption) map[int]error {
	failed := map[int]error{}
	for item, r := range atmost.Stream(bg, l, slices.Values(upTo(n)), s.call, opts...) {
		if r.Err != nil {
			failed[item] = r.Err
		}
	}
	return failed
}

func above(limit int) func(int, int) bool {
	return func(_, busy int) bool { return busy >= limit }
}

func bucket(rate, size float64) func(int, int) bool {
	tokens, filled := size, time.Now()
	return func(int, int) bool {
		tokens, filled = min(size, tokens+rate*time.Since(filled).Seconds()), time.Now()
		if tokens < 1 {
			return true
		}
		tokens--
		return false
	}
}

func always(int, int) bool { return true }

// limitOf returns the working limit of key.
func limitOf(t *testing.T, l *atmost.Limiter, key string) int {
	t.Helper()
	ctx, cancel := context.WithCancel(bg)
	defer cancel()
	must(t, l.Go(ctx, nothing, atmost.Key(key), atmost.Delay(time.Hour)))
	keys := l.Keys()
	cancel()
	synctest.Wait()
	return keys[slices.IndexFunc(keys, func(k atmost.KeyStats) bool { return k.Key == key })].Limit
}

const tenth = 100 * time.Millisecond

func TestAdaptiveFindsTheLimit(t *testing.T) {
	bubble(t, "of 8 at once", func(t *testing.T) {
		s := service{latency: tenth, wait: time.Second, refuses: above(8)}
		inRange(t, "time", s.finishes(t, atmost.New(64, atmost.Adaptive()), 500), 6250*time.Millisecond, 7600*time.Millisecond)
		inRange(t, "refusals", s.refused, 1, 3)
	})
	bubble(t, "by one cut for many refusals", func(t *testing.T) {
		s := service{latency: tenth, wait: time.Second, refuses: above(20)}
		l := atmost.New(50, atmost.Adaptive(atmost.StartAt(50)))
		s.finishes(t, l, 60)
		inRange(t, "refusals", s.refused, 30, 32) // the rest tell it from a bucket of 20
		equal(t, "limit", limitOf(t, l, ""), 20)
	})
	bubble(t, "of a rate that one slot would pass", func(t *testing.T) {
		s := service{latency: tenth / 10, refuses: bucket(20, 20)}
		inRange(t, "time", s.finishes(t, atmost.New(64, atmost.Adaptive()), 500), 24*time.Second, 30*time.Second)
		inRange(t, "refusals", s.refused, 1, 15)
	})
	bubble(t, "in slots, when tasks have weights", func(t *testing.T) {
		s := service{latency: tenth, refuses: above(4)}
		inRange(t, "time", s.finishes(t, atmost.New(200, atmost.Adaptive()), 400, atmost.Weight(10)), 10*time.Second, 12*time.Second)
		inRange(t, "refusals", s.refused, 1, 12)
	})
	bubble(t, "of each key apart", func(t *testing.T) {
		l := atmost.New(64, atmost.Adaptive(), atmost.PerKey(30))
		strict, open := service{latency: tenth, wait: time.Minute, refuses: above(2)}, service{latency: tenth}
		done := async(func() error {
			_, err := atmost.Map(bg, l, upTo(10), strict.call, atmost.Key("strict"))
			return err
		})
		inRange(t, "time of the open key", open.finishes(t, l, 600, atmost.Key("open")), 2*time.Second, 3*time.Second)
		equal(t, "its peak", open.peak, 30)
		must(t, <-done)
	})
	bubble(t, "again when it changes", func(t *testing.T) {
		began := time.Now()
		s := service{latency: tenth, wait: time.Second, refuses: func(_, busy int) bool {
			return busy >= []int{16, 8, 32}[min(time.Since(began)/(10*time.Second), 2)]
		}}
		inRange(t, "time", s.finishes(t, atmost.New(64, atmost.Adaptive()), 5600), 30*time.Second, 42*time.Second)
		equal(t, "peak", s.peak, 32)
	})
}

func TestAdaptiveRequeuesForFree(t *testing.T) {
	eachEntry(t, func(t *testing.T, run entry) {
		attempts, began := 0, time.Now()
		must(t, run(bg, atmost.New(4, atmost.Adaptive()), func(context.Context) error {
			if attempts++; attempts <= 10 {
				return atmost.Throttled(errBoom, time.Second)
			}
			return nil
		}))
		equal(t, "time", time.Since(began), 10*time.Second)
	})
	bubble(t, "but not what is final", func(t *testing.T) {
		l := atmost.New(4, atmost.Adaptive())
		is(t, l.Do(bg, func(context.Context) error { return atmost.Final(atmost.Throttled(errBoom, time.Second)) }), errBoom)
		is(t, l.Do(bg, succeed, atmost.NoWait()), atmost.ErrBusy)
	})
	bubble(t, "in the task's old place", func(t *testing.T) {
		var order []int
		s := service{latency: tenth, wait: time.Second, refuses: func(item, _ int) bool {
			order = append(order, item)
			return len(order) == 2
		}}
		s.finishes(t, atmost.New(1, atmost.Adaptive()), 4)
		same(t, "order", order, 0, 1, 1, 2, 3)
	})
}

func TestAdaptiveDoesNotReleaseAllAtOnceAfterAPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := service{latency: tenth, wait: time.Second, refuses: above(10)}
		s.finishes(t, atmost.New(64, atmost.Adaptive(atmost.StartAt(30))), 30)
		resumed := s.starts[30:40]
		inRange(t, "pause", resumed[0].Sub(s.starts[0]), time.Second, time.Second+time.Millisecond)
		inRange(t, "spread of the first ten", resumed[9].Sub(resumed[0]), tenth/2, tenth)
	})
}

func TestAdaptiveProbesRarely(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := service{latency: time.Second, wait: time.Second, refuses: above(8)}
		inRange(t, "time", s.finishes(t, atmost.New(64, atmost.Adaptive()), 4800), 600*time.Second, 630*time.Second)
		inRange(t, "refusals in ten minutes", s.refused, 5, 16)
	})
}

func TestAdaptiveGrowth(t *testing.T) {
	bubble(t, "starts at 6", func(t *testing.T) {
		l := atmost.New(64, atmost.Adaptive())
		for range 10 {
			must(t, l.Go(bg, sleep(time.Second)))
		}
		counts(t, l, 6, 4)
		equal(t, "held by", l.Stats().Held, atmost.HeldByKey)
		must(t, l.Wait(bg))
	})
	bubble(t, "needs demand", func(t *testing.T) {
		l := atmost.New(64, atmost.Adaptive())
		s := service{latency: tenth}
		for range 100 {
			s.finishes(t, l, 3)
		}
		equal(t, "limit", limitOf(t, l, ""), 6)
	})
	bubble(t, "costs nothing from the ceiling", func(t *testing.T) {
		s := service{latency: tenth}
		equal(t, "time", s.finishes(t, atmost.New(32, atmost.Adaptive(atmost.StartAt(32))), 3200), 10*time.Second)
	})
	bubble(t, "stops when the downstream only gets slower", func(t *testing.T) {
		s := service{slows: func(busy int) time.Duration { return tenth * time.Duration(max(busy, 10)) / 10 }}
		inRange(t, "time", s.finishes(t, atmost.New(1000, atmost.Adaptive()), 10_000), 95*time.Second, 110*time.Second)
		inRange(t, "peak", s.peak, 10, 50)
	})
	bubble(t, "goes on when the work itself gets slower", func(t *testing.T) {
		s := service{}
		s.slows = func(int) time.Duration {
			if len(s.starts) <= 20 {
				return time.Millisecond
			}
			return tenth
		}
		s.finishes(t, atmost.New(64, atmost.Adaptive()), 2000)
		equal(t, "peak", s.peak, 64)
	})
	bubble(t, "does not take the end of a batch for the normal latency", func(t *testing.T) {
		l, s := atmost.New(64, atmost.Adaptive(atmost.StartAt(12))), service{latency: tenth}
		for n := range 20 {
			s.finishes(t, l, 5+n%7)
		}
		s.finishes(t, l, 300)
		equal(t, "peak", s.peak, 64)
	})
	bubble(t, "does not take quick refusals for the normal latency", func(t *testing.T) {
		began := time.Now()
		s := service{latency: tenth, refuses: func(int, int) bool { return time.Since(began) < 30*time.Second }}
		inRange(t, "time", s.finishes(t, atmost.New(64, atmost.Adaptive()), 2000), 30*time.Second, 45*time.Second)
		equal(t, "peak", s.peak, 64)
	})
}

func TestAdaptiveRecoversFromAnOutage(t *testing.T) {
	for _, wait := range []time.Duration{0, time.Second} {
		for _, outage := range []time.Duration{time.Second, 10 * time.Second, 100 * time.Second} {
			bubble(t, fmt.Sprint(outage, " with waits of ", wait), func(t *testing.T) {
				from := time.Now().Add(2 * time.Second)
				s := service{latency: tenth, wait: wait, refuses: func(int, int) bool {
					return time.Since(from) > 0 && time.Since(from) < outage
				}}
				// 6,400 take 10 s, and a pause may overshoot by as much.
				inRange(t, "time less the outage", s.finishes(t, atmost.New(64, atmost.Adaptive()), 6400)-outage, 10*time.Second, 15*time.Second+min(outage, 10*time.Second))
			})
		}
	}
}

func TestAdaptiveRemembers(t *testing.T) {
	for _, key := range []string{"", "host"} {
		bubble(t, "key "+key, func(t *testing.T) {
			l := atmost.New(64, atmost.Adaptive())
			s := service{latency: tenth, wait: time.Second, refuses: above(3)}
			s.finishes(t, l, 60, atmost.Key(key))
			time.Sleep(4 * time.Minute)
			s.refused = 0
			s.finishes(t, l, 30, atmost.Key(key))
			equal(t, "refusals after a short rest", s.refused, 0)
			time.Sleep(6 * time.Minute)
			s.refuses = nil
			equal(t, "time for six after a long one", s.finishes(t, l, 6, atmost.Key(key)), tenth)
		})
	}
}

func TestAdaptiveDoesNotCountIdleTimeAgainstTheDownstream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := atmost.New(64, atmost.Adaptive())
		s := service{latency: tenth / 10, wait: time.Second, refuses: bucket(200, 200)}
		s.finishes(t, l, 1)
		time.Sleep(4 * time.Minute)
		inRange(t, "time", s.finishes(t, l, 3000), 14*time.Second, 18*time.Second)
	})
}

func TestAdaptiveBlamesAnItemThatIsAlwaysRefused(t *testing.T) {
	for _, wait := range []time.Duration{0, time.Second} {
		for _, bad := range [][]int{{0}, {10}, {700}, {1999}, {1998, 1999}, {5, 6, 7}, {0, 1, 2, 3, 4, 5}, {100, 600, 1100}} {
			bubble(t, fmt.Sprint(bad, " with waits of ", wait), func(t *testing.T) {
				attempts, lastGood := 0, time.Now()
				began := time.Now()
				s := service{latency: tenth, wait: wait, refuses: func(item, _ int) bool {
					if !slices.Contains(bad, item) {
						lastGood = time.Now()
						return false
					}
					attempts++
					return true
				}}
				failed := s.failures(atmost.New(64, atmost.Adaptive()), 2000, atmost.Retry(2), atmost.Unordered())
				equal(t, "failures", len(failed), len(bad))
				last := bad[0] >= 1998 // nothing after them shows that it is no outage
				for _, item := range bad {
					if is(t, failed[item], errBoom); errors.Is(failed[item], atmost.ErrGaveUp) != last {
						t.Errorf("item %d: %v", item, failed[item])
					}
				}
				inRange(t, "attempts for each", attempts/len(bad), 3, 30)
				// They take 3.7 s alone, and each bad item is believed twice.
				inRange(t, "time of the others", lastGood.Sub(began), 0, 4*time.Second+time.Duration(len(bad))*(2*wait+max(time.Second, 2*time.Second-wait)))
				inRange(t, "time", time.Since(began), 0, map[bool]time.Duration{false: 25 * time.Second, true: 126 * time.Second}[last])
			})
		}
	}
}

func TestAdaptiveBlamesNoOtherItemUnderARealLimit(t *testing.T) {
	for _, wait := range []time.Duration{0, time.Second} {
		for _, every := range []int{20, 400} {
			for name, limit := range map[string]func() func(int, int) bool{
				"8 at once": func() func(int, int) bool { return above(8) },
				"80/s":      func() func(int, int) bool { return bucket(80, 40) },
			} {
				bubble(t, fmt.Sprint(name, ", one in ", every, ", waits of ", wait), func(t *testing.T) {
					full := limit()
					s := service{latency: tenth, wait: wait, refuses: func(item, busy int) bool { return item%every == 7 || full(item, busy) }}
					failed := s.failures(atmost.New(64, atmost.Adaptive()), 1200, atmost.Unordered())
					equal(t, "failures", len(failed), 1200/every)
				})
			}
		}
	}
}

// healthyTime runs 3,000 items in order, whose errors are given by fail. It returns
// when the last success came, and the items that failed.
func healthyTime(fail func(item int, at time.Duration) error) (last time.Duration, failed []int) {
	began := time.Now()
	call := func(_ context.Context, item int) (time.Duration, error) {
		err := fail(item, time.Since(began))
		time.Sleep(tenth)
		return time.Since(began), err
	}
	for item, r := range atmost.Stream(bg, atmost.New(64, atmost.Adaptive()), slices.Values(upTo(3000)), call, atmost.Retry(3)) {
		if r.Err != nil {
			failed = append(failed, item)
		} else {
			last = max(last, r.Value)
		}
	}
	return last, failed
}

func TestAdaptiveLosesNoHealthyItem(t *testing.T) {
	for name, c := range map[string]struct {
		fail   func(item int, at time.Duration) error
		failed int
		most   time.Duration // they take 5.5 s alone
	}{
		"to an outage": {func(_ int, at time.Duration) error {
			return errorIf(at > 2*time.Second && at < 62*time.Second, errBoom)
		}, 0, 70 * time.Second},
		"to a run of bad ones": {func(item int, _ time.Duration) error {
			return errorIf(item >= 300 && item < 400, atmost.Throttled(errBoom, 0))
		}, 100, 16 * time.Second},
		"to one that names two hours": {func(item int, _ time.Duration) error {
			return errorIf(item == 300, atmost.Throttled(errBoom, 2*time.Hour))
		}, 1, 6 * time.Second},
		"to one that is forbidden": {func(item int, _ time.Duration) error {
			return errorIf(item == 300, atmost.MaybeThrottled(errBoom))
		}, 1, 6 * time.Second},
		"to a ban": {func(_ int, at time.Duration) error {
			if at > 2*time.Second && at < 2*time.Second+tenth {
				return atmost.Throttled(errBoom, 0)
			}
			return errorIf(at > 2*time.Second && at < 32*time.Second, atmost.MaybeThrottled(errBoom))
		}, 0, 40 * time.Second},
	} {
		bubble(t, name, func(t *testing.T) {
			last, failed := healthyTime(c.fail)
			equal(t, "failures", len(failed), c.failed)
			inRange(t, "time", last, 0, c.most)
		})
	}
}

func errorIf(fails bool, err error) error {
	if fails {
		return err
	}
	return nil
}

func TestGiveUp(t *testing.T) {
	for name, options := range map[string][]atmost.Option{"fixed": nil, "Adaptive": {atmost.Adaptive()}} {
		for _, key := range []string{"", "a"} {
			bubble(t, name+" "+key, func(t *testing.T) {
				l := atmost.New(1, options...)
				first := atmost.Submit(bg, l, func(context.Context) (int, error) {
					time.Sleep(tenth)
					return 0, atmost.GiveUp(errBoom)
				}, atmost.Key(key), atmost.Retry(3))
				for range 2 { // one that waits, and a new one
					err := l.Do(bg, succeed, atmost.Key(key))
					is(t, err, atmost.ErrGaveUp)
					is(t, err, errBoom)
				}
				_, err := first.Wait(bg)
				equal(t, "message", err.Error(), "atmost: gave up: boom")
				is(t, l.Do(bg, func(context.Context) error { return err }, atmost.Key("b")), errBoom)
				must(t, l.Do(bg, succeed, atmost.Key("b")))
				time.Sleep(time.Minute)
				must(t, l.Do(bg, succeed, atmost.Key(key)))
			})
		}
	}
}

func TestAdaptiveBlamesTheLastItemOfOneAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		s := service{latency: tenth, refuses: func(item, _ int) bool { return item == 9 }}
		equal(t, "failures", len(s.failures(atmost.New(1, atmost.Adaptive()), 10)), 1)
		inRange(t, "time", time.Since(began), 2*time.Minute, 122*time.Second)
		inRange(t, "attempts", s.refused, 4, 18)
	})
}

func TestAdaptiveLosesNoCallOfAFewCallers(t *testing.T) {
	const from = 20 * time.Second
	for name, fail := range map[string]func(since time.Duration) error{
		"an outage": func(since time.Duration) error { return errorIf(since > 0 && since < 30*time.Second, errBoom) },
		"a long one": func(since time.Duration) error {
			return errorIf(since > 0 && since < 110*time.Second, atmost.Throttled(errBoom, 0))
		},
		"a fault after a long wait": func(since time.Duration) error {
			if since > 0 && since < time.Minute {
				return atmost.Throttled(errBoom, 10*time.Minute)
			}
			return errorIf(since > 0 && since < 11*time.Minute, errBoom)
		},
	} {
		for _, callers := range []int{1, 2, 4, 16} {
			for _, badEvery := range []int{1e9, 10} {
				bubble(t, fmt.Sprint(name, ", ", callers, " callers, one bad in ", badEvery), func(t *testing.T) {
					l, began := atmost.New(64, atmost.Adaptive()), time.Now()
					var wg sync.WaitGroup
					for caller := range callers {
						wg.Go(func() {
							for item := 1; item < 250; item++ {
								bad := caller > 0 && item%badEvery == 0 && item < 40
								err := l.Do(bg, func(context.Context) error {
									time.Sleep(tenth)
									return cmp.Or(fail(time.Since(began)-from), errorIf(bad, errBoom))
								}, atmost.Key("a"), atmost.Retry(1))
								if err != nil && !bad {
									t.Errorf("item %d, at %v: %v", item, time.Since(began), err)
								}
							}
						})
					}
					wg.Wait()
				})
			}
		}
	}
}

func TestAdaptivePausesForAShortWaitOnOneWord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const wait = 3030 * time.Millisecond // with the jitter of httplimit
		l, began := atmost.New(8, atmost.Adaptive()), time.Now()
		must(t, l.Do(bg, succeed))
		is(t, l.Do(bg, func(context.Context) error { return atmost.Final(atmost.Throttled(errBoom, wait)) }), errBoom)
		must(t, l.Do(bg, succeed))
		equal(t, "time", time.Since(began), wait)
	})
}

func TestAdaptiveWaitsOutABanThatOvertakesItsRefusal(t *testing.T) {
	for name, c := range map[string]struct {
		from, forbidden int
		lag             time.Duration
	}{
		"mid-run":               {300, 0, tenth / 2},
		"by far":                {300, 20, 15 * tenth},
		"in the first round":    {0, 0, tenth / 2},
		"after forbidden items": {300, 20, tenth / 2},
	} {
		bubble(t, name, func(t *testing.T) {
			var banned atomic.Bool
			_, failed := healthyTime(func(item int, at time.Duration) error {
				if item >= 100 && item < 100+c.forbidden {
					return atmost.MaybeThrottled(errBoom)
				}
				if item == c.from && !banned.Swap(true) {
					time.Sleep(c.lag)
					return atmost.Throttled(errBoom, 0)
				}
				return errorIf((banned.Load() || c.from == 0) && at < 12*time.Second, atmost.MaybeThrottled(errBoom))
			})
			equal(t, "failures", len(failed), c.forbidden)
		})
	}
}

func TestAdaptiveStopsRepeatingDenialsThatNeverEnd(t *testing.T) {
	for accepted, most := range map[int]int{0: 1030, 100: 1300} {
		bubble(t, fmt.Sprint("after ", accepted, " successes"), func(t *testing.T) {
			var attempts atomic.Int64
			_, err := atmost.Map(bg, atmost.New(16, atmost.Adaptive()), upTo(1000), func(_ context.Context, item int) (int, error) {
				attempts.Add(1)
				time.Sleep(tenth)
				return item, errorIf(item >= accepted, atmost.MaybeThrottled(errBoom))
			}, atmost.KeepGoing())
			is(t, err, errBoom)
			inRange(t, "attempts", int(attempts.Load()), 1000, most)
		})
	}
}

func TestAdaptiveDoesNotStallOnRefusalsThatAreNotAboutLoad(t *testing.T) {
	seen := map[int]bool{}
	calls := 0
	for name, refuses := range map[string]func(int, int) bool{
		"each first attempt":       func(item, _ int) bool { defer func() { seen[item] = true }(); return !seen[item] },
		"each tenth attempt":       func(int, int) bool { calls++; return calls%10 == 0 },
		"each tenth item":          func(item, _ int) bool { return item%10 == 3 },
		"each tenth item, quickly": func(item, _ int) bool { return item%10 == 3 },
	} {
		bubble(t, name, func(t *testing.T) {
			began := time.Now()
			s := service{latency: 20 * time.Millisecond, refuses: refuses}
			if strings.HasSuffix(name, "quickly") {
				s.latency = 100 * time.Microsecond
			}
			failed := s.failures(atmost.New(64, atmost.Adaptive()), 2000, atmost.Unordered())
			for item, err := range failed {
				if !strings.Contains(name, "item") || item%10 != 3 || errors.Is(err, atmost.ErrGaveUp) {
					t.Fatalf("item %d: %v", item, err)
				}
			}
			inRange(t, "time", time.Since(began), 0, 15*time.Second)
		})
	}
}

func TestAdaptiveTriesEachTaskBeforeItGivesUp(t *testing.T) {
	for _, wait := range []time.Duration{0, time.Second, 30 * time.Second, 10 * time.Minute} {
		bubble(t, wait.String(), func(t *testing.T) {
			bad := func(item int) bool { return item >= 500 && item%40 != 0 }
			s := service{latency: tenth, wait: wait, refuses: func(item, _ int) bool { return bad(item) }}
			failed := s.failures(atmost.New(16, atmost.Adaptive()), 600, atmost.Unordered())
			for item := range 600 {
				equal(t, fmt.Sprint("item ", item, " failed"), failed[item] != nil, bad(item))
			}
		})
	}
}

func TestAdaptiveKeepsAHealthyTaskThatLooksBad(t *testing.T) {
	bubble(t, "while slow calls fill the downstream", func(t *testing.T) {
		for seed := range uint64(20) {
			random := rand.New(rand.NewPCG(seed, 0))
			s := service{refuses: above(2), slows: func(int) time.Duration {
				return []time.Duration{tenth, tenth, 5 * time.Minute}[random.IntN(3)]
			}}
			s.finishes(t, atmost.New(16, atmost.Adaptive()), 60)
		}
	})
	bubble(t, "for several long waits, while others recover from theirs", func(t *testing.T) {
		left := map[int]int{10: 1, 20: 5}
		s := service{latency: 5 * time.Second, wait: 20 * time.Second}
		s.refuses = func(item, _ int) bool { left[item]--; return left[item] >= 0 }
		s.finishes(t, atmost.New(8, atmost.Adaptive()), 300)
	})
	bubble(t, "in an outage that begins as the job ends, after one bad task", func(t *testing.T) {
		began, failed := time.Now(), []int{}
		call := func(_ context.Context, item int) (int, error) {
			late := item == 102 && time.Since(began) < 20*time.Second
			if time.Sleep(tenth); late {
				time.Sleep(tenth) // so the last item starts, but shows nothing about the time after
			}
			return item, errorIf(item == 10 || late, atmost.Throttled(errBoom, 0))
		}
		for item, r := range atmost.Stream(bg, atmost.New(6, atmost.Adaptive()), slices.Values(upTo(104)), call, atmost.Unordered()) {
			if r.Err != nil {
				failed = append(failed, item)
			}
		}
		equal(t, "failures", fmt.Sprint(failed), "[10]")
	})
}

func TestAdaptiveGivesUp(t *testing.T) {
	for _, wait := range []time.Duration{0, time.Second} {
		bubble(t, fmt.Sprint("on the whole backlog with waits of ", wait), func(t *testing.T) {
			began := time.Now()
			s := service{wait: wait, refuses: always}
			failed := s.failures(atmost.New(8, atmost.Adaptive(atmost.GiveUpAfter(30*time.Second))), 5000, atmost.Retry(3))
			inRange(t, "time", time.Since(began), 30*time.Second, 32*time.Second)
			inRange(t, "attempts", s.refused, 6, 45)
			equal(t, "failures", len(failed), 5000)
			for _, err := range failed {
				is(t, err, atmost.ErrGaveUp)
				is(t, err, errBoom)
			}
			equal(t, "message", failed[4999].Error(), "atmost: gave up after 30s of refusals: boom")
		})
	}
	bubble(t, "on one key, and only for a while", func(t *testing.T) {
		l, began := atmost.New(64, atmost.Adaptive()), time.Now()
		s := service{refuses: always}
		is(t, s.failures(l, 500, atmost.Key("a"))[499], atmost.ErrGaveUp)
		equal(t, "time", time.Since(began).Truncate(time.Second), 2*time.Minute)
		is(t, l.Do(bg, succeed, atmost.Key("a")), atmost.ErrGaveUp)
		must(t, l.Do(bg, succeed, atmost.Key("b")))
		time.Sleep(10 * time.Second)
		is(t, s.failures(l, 1, atmost.Key("a"))[0], atmost.ErrGaveUp)
		time.Sleep(10 * time.Second)
		must(t, l.Do(bg, succeed, atmost.Key("a")))
		equal(t, "time", time.Since(began).Truncate(time.Second), 140*time.Second)
	})
	bubble(t, "on a few tasks, but not on the next", func(t *testing.T) {
		l := atmost.New(8, atmost.Adaptive())
		s := service{refuses: always}
		is(t, s.failures(l, 8)[7], atmost.ErrGaveUp)
		must(t, l.Do(bg, succeed))
	})
	bubble(t, "on a lone task soon, and on nothing else", func(t *testing.T) {
		l, began := atmost.New(8, atmost.Adaptive()), time.Now()
		s := service{latency: tenth, wait: time.Second, refuses: always}
		is(t, s.failures(l, 1, atmost.Retry(3))[0], errBoom)
		inRange(t, "time", time.Since(began), 12*time.Second, 15*time.Second)
		must(t, l.Do(bg, succeed))
	})
	bubble(t, "when one task after another is told to wait for hours", func(t *testing.T) {
		l, s := atmost.New(8, atmost.Adaptive()), service{wait: 2 * time.Hour, refuses: always}
		for range 10 {
			is(t, s.failures(l, 1)[0], atmost.ErrGaveUp)
		}
		equal(t, "attempts", s.refused, 5)
	})
	for _, answers := range []int{0, 20} {
		bubble(t, fmt.Sprint("not again on a downstream that is back with a low limit, after ", answers, " answers"), func(t *testing.T) {
			l := atmost.New(8, atmost.Adaptive())
			s := service{latency: tenth}
			s.finishes(t, l, answers)
			s.refuses = always
			is(t, s.failures(l, 50)[49], atmost.ErrGaveUp)
			time.Sleep(10 * time.Second)
			s.refuses = above(2)
			s.finishes(t, l, 50)
		})
	}
	bubble(t, "not on a brief outage after many bad tasks", func(t *testing.T) {
		l := atmost.New(8, atmost.Adaptive())
		must(t, l.Do(bg, succeed))
		s := service{latency: tenth, refuses: always}
		equal(t, "failures", len(s.failures(l, 20)), 20)
		back := time.Now().Add(3 * time.Second)
		s.refuses = func(int, int) bool { return time.Now().Before(back) }
		s.finishes(t, l, 500)
	})
	// With little look-ahead, only a turn for each shows that 200 in a row are no run of bad ones.
	for ahead, most := range map[int]time.Duration{1000: 8 * time.Minute, 128: (200/8 + 2) * time.Minute} {
		bubble(t, fmt.Sprint("on a downstream that answers and then hangs, reading ahead ", ahead), func(t *testing.T) {
			l, began := atmost.New(8, atmost.Adaptive()), time.Now()
			failed := 0
			for _, r := range atmost.Stream(hour(t), l, slices.Values(upTo(2000)), func(ctx context.Context, item int) (int, error) {
				if time.Sleep(time.Duration(item%7) * tenth); item >= 200 {
					<-ctx.Done()
				}
				return item, ctx.Err()
			}, atmost.Retry(3), atmost.Timeout(time.Minute), atmost.LookAhead(ahead)) {
				if r.Err != nil {
					failed++
				}
			}
			equal(t, "failures", failed, 1800)
			inRange(t, "time", time.Since(began), 2*time.Minute, most)
		})
	}
	bubble(t, "on a bad task beside one that stays open", func(t *testing.T) {
		l := atmost.New(8, atmost.Adaptive())
		slot, err := l.Acquire(bg)
		must(t, err)
		defer slot.Release()
		defer time.AfterFunc(time.Hour, slot.Release).Stop()
		began, s := time.Now(), service{latency: tenth, refuses: func(item, _ int) bool { return item == 50 || item == 99 }}
		equal(t, "failures", len(s.failures(l, 100)), 2)
		inRange(t, "time", time.Since(began), 0, 3*time.Minute)
	})
	bubble(t, "on time, though each task has a turn first", func(t *testing.T) {
		l := atmost.New(8, atmost.Adaptive(atmost.GiveUpAfter(30*time.Second)))
		must(t, l.Do(bg, succeed))
		began, s := time.Now(), service{refuses: always}
		equal(t, "failures", len(s.failures(l, 150)), 150)
		inRange(t, "time", time.Since(began), 30*time.Second, 31*time.Second)
		inRange(t, "attempts", s.refused, 150, 180)
	})
	bubble(t, "on a suspect, however many retries it has", func(t *testing.T) {
		l := atmost.New(2, atmost.Adaptive(atmost.GiveUpAfter(30*time.Second)))
		began, s := time.Now(), service{latency: tenth, refuses: func(item, _ int) bool { return item == 3 }}
		is(t, s.failures(l, 20, atmost.Retry(1000))[3], atmost.ErrGaveUp)
		inRange(t, "time", time.Since(began), 5*time.Second, time.Minute)
	})
	bubble(t, "without turning away the next task, though a named wait is running", func(t *testing.T) {
		l := atmost.New(8, atmost.Adaptive())
		must(t, l.Do(bg, succeed))
		s := service{latency: tenth, wait: 5 * time.Second, refuses: always}
		equal(t, "failures", len(s.failures(l, 20)), 20)
		must(t, l.Do(bg, succeed))
	})
	bubble(t, "not again on one refusal after a long wait", func(t *testing.T) {
		l := atmost.New(1, atmost.Adaptive(atmost.GiveUpAfter(time.Minute)))
		s := service{wait: 2 * time.Minute, refuses: always}
		is(t, s.failures(l, 1)[0], atmost.ErrGaveUp)
		time.Sleep(s.wait)
		s.wait, s.refuses = time.Second, func(int, int) bool { return s.refused < 2 }
		s.finishes(t, l, 1)
	})
	bubble(t, "at once on a wait of over an hour", func(t *testing.T) {
		began := time.Now()
		s := service{wait: 1<<63 - 1, refuses: always}
		failed := s.failures(atmost.New(8, atmost.Adaptive()), 100)
		equal(t, "failures", len(failed), 100)
		inRange(t, "time", time.Since(began), 0, 3*time.Second)
		equal(t, "names the wait", strings.Contains(failed[99].Error(), "told to wait"), true)
	})
	for _, items := range []int{1, 50} {
		bubble(t, fmt.Sprint("on ", items, " under a slow Rate"), func(t *testing.T) {
			ctx, cancel := context.WithTimeout(bg, 15*time.Minute)
			defer cancel()
			s := service{wait: time.Second, refuses: always}
			_, err := atmost.Map(ctx, atmost.New(8, atmost.Adaptive(), atmost.Rate(1, time.Minute)), upTo(items), s.call)
			is(t, err, errBoom)
			must(t, ctx.Err())
		})
	}
	bubble(t, "not for time in which nobody asked, or could", func(t *testing.T) {
		l := atmost.New(1, atmost.Adaptive(atmost.GiveUpAfter(5*time.Second)))
		is(t, l.Do(bg, func(context.Context) error { return atmost.Final(atmost.Throttled(errBoom, 0)) }), errBoom)
		time.Sleep(time.Minute)
		s := service{}
		s.refuses = func(int, int) bool { return s.refused < 2 }
		s.finishes(t, l, 1)
		s.refused = 0
		s.finishes(t, atmost.New(1, atmost.Adaptive(), atmost.Rate(1, time.Hour)), 1)
	})
	bubble(t, "not on a shorter one", func(t *testing.T) {
		began := time.Now()
		s := service{latency: tenth, wait: 59 * time.Minute, refuses: func(int, int) bool { return time.Since(began) < time.Minute }}
		inRange(t, "time", s.finishes(t, atmost.New(8, atmost.Adaptive()), 100), 59*time.Minute, time.Hour)
	})
	bubble(t, "not while a long task is running", func(t *testing.T) {
		s := service{latency: time.Hour, refuses: above(1)}
		s.finishes(t, atmost.New(8, atmost.Adaptive()), 3)
	})
}

func TestQuota(t *testing.T) {
	// announcer allows 10 a minute, says so, and counts those beyond.
	announcer := func(beyond *atomic.Int64) func(context.Context, int) (int, error) {
		var used [100]atomic.Int64
		began := time.Now()
		return func(ctx context.Context, _ int) (int, error) {
			window := int(time.Since(began).Minutes())
			left := 10 - used[window].Add(1)
			if left < 0 {
				beyond.Add(1)
			}
			time.Sleep(tenth)
			atmost.Quota(ctx, int(max(left, 0)), time.Duration(window+1)*time.Minute-time.Since(began))
			return 0, nil
		}
	}
	for name, l := range map[string]*atmost.Limiter{"Adaptive": atmost.New(64, atmost.Adaptive()), "one at a time": atmost.New(1)} {
		bubble(t, name, func(t *testing.T) {
			var beyond atomic.Int64
			began := time.Now()
			_, err := atmost.Map(bg, l, upTo(50), announcer(&beyond))
			must(t, err)
			equal(t, "tasks beyond the quota", beyond.Load(), 0)
			inRange(t, "time", time.Since(began), 4*time.Minute, 4*time.Minute+time.Second)
		})
	}
	bubble(t, "that is no longer announced", func(t *testing.T) {
		l := atmost.New(6, atmost.Adaptive())
		must(t, l.Do(bg, func(ctx context.Context) error { atmost.Quota(ctx, 0, time.Second); return nil }))
		s := service{latency: tenth}
		equal(t, "time", s.finishes(t, l, 13), time.Second+3*tenth)
	})
	bubble(t, "that is spent by a subtask", func(t *testing.T) {
		l := atmost.New(1, atmost.Adaptive())
		spend := func(ctx context.Context, _ int) (int, error) { atmost.Quota(ctx, 0, time.Second); return 0, nil }
		must(t, l.Do(bg, func(ctx context.Context) error {
			return atmost.Yield(ctx, func(ctx context.Context) error {
				_, err := atmost.Map(ctx, l, upTo(3), spend)
				return err
			})
		}))
	})
	bubble(t, "that is spent for a day", func(t *testing.T) {
		l := atmost.New(6, atmost.Adaptive())
		must(t, l.Do(bg, func(ctx context.Context) error { atmost.Quota(ctx, 0, 24*time.Hour); return nil }))
		is(t, l.Do(bg, succeed), atmost.ErrGaveUp)
	})
	for name, last := range map[string]func(context.Context) error{
		"says so":     func(ctx context.Context) error { atmost.Quota(ctx, 0, 24*time.Hour); return nil },
		"is not told": succeed,
	} {
		bubble(t, "that runs out for a day, and the last task "+name, func(t *testing.T) {
			l, began := atmost.New(6, atmost.Adaptive()), time.Now()
			must(t, l.Do(bg, func(ctx context.Context) error { atmost.Quota(ctx, 1, 24*time.Hour); return nil }))
			must(t, l.Do(bg, last))
			is(t, l.Do(bg, succeed), atmost.ErrGaveUp)
			time.Sleep(time.Hour)
			must(t, l.Do(bg, succeed))
			equal(t, "time", time.Since(began), time.Hour)
		})
	}
	bubble(t, "outside a task", func(t *testing.T) {
		l := atmost.New(6, atmost.Adaptive())
		var ended context.Context
		must(t, l.Do(bg, func(ctx context.Context) error { ended = ctx; return nil }))
		atmost.Quota(ended, 0, time.Minute)
		atmost.Quota(bg, 0, time.Minute)
		must(t, l.Do(bg, succeed, atmost.NoWait()))
	})
}

func TestAdaptiveRemembersABoundedNumberOfKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := atmost.New(8, atmost.Adaptive())
		refuse := func(context.Context) error { return atmost.Final(atmost.Throttled(errBoom, time.Second)) }
		for i := range 10_001 {
			is(t, l.Do(bg, refuse, atmost.Key(fmt.Sprint(i))), errBoom)
		}
		is(t, l.Do(bg, succeed, atmost.Key("1"), atmost.NoWait()), atmost.ErrBusy)
		must(t, l.Do(bg, succeed, atmost.Key("0"), atmost.NoWait()))
	})
}

func TestAdaptiveMisuse(t *testing.T) {
	for name, option := range map[string]atmost.AdaptiveOption{"StartAt": atmost.StartAt(0), "GiveUpAfter": atmost.GiveUpAfter(0)} {
		if got := fmt.Sprint(recovered(func() { atmost.New(1, atmost.Adaptive(option)) })); !strings.Contains(got, name) {
			t.Errorf("panic = %s, want one that names %s", got, name)
		}
	}
}

func TestFailuresReportedThroughASlotDoNotGrowTheLimit(t *testing.T) {
	limitAfter := func(t *testing.T, outcome error) int {
		l := atmost.New(100, atmost.Adaptive(atmost.StartAt(2)))
		for range 100 {
			go func() {
				if slot, err := l.Acquire(bg); err == nil {
					time.Sleep(10 * time.Millisecond)
					slot.Done(outcome)
				}
			}()
		}
		time.Sleep(65 * time.Millisecond)
		limit := l.Keys()[0].Limit
		must(t, l.Wait(bg))
		return limit
	}
	synctest.Test(t, func(t *testing.T) {
		equal(t, "limit after failures", limitAfter(t, errBoom), 2)
		equal(t, "grew after successes", limitAfter(t, nil) > 2, true)
	})
}

// A POST that fails cannot go again, so no retry shows whose fault that was.
func TestAdaptiveWithTasksThatCannotBeRepeated(t *testing.T) {
	const ideal = 5 * time.Second
	down := func(at time.Duration) bool { return at > 2*time.Second && at < 12*time.Second }
	for name, c := range map[string]struct {
		bad  func(item int) bool
		full func(at time.Duration, busy int) bool
		most time.Duration
		lost int
	}{
		"the first 20 bad":  {bad: func(i int) bool { return i < 20 }, most: ideal + 4*time.Second},
		"the first 100 bad": {bad: func(i int) bool { return i < 100 }, most: ideal + 4*time.Second},
		"100 adjacent bad":  {bad: func(i int) bool { return i/100 == 2 }, most: ideal + 5*time.Second},
		"one in ten bad":    {bad: func(i int) bool { return i%10 == 3 }, most: ideal + 4*time.Second},
		"an outage":         {full: func(at time.Duration, _ int) bool { return down(at) }, most: ideal + 13*time.Second, lost: 40},
		"an outage in a run of bad ones": {
			bad:  func(i int) bool { return i < 200 },
			full: func(at time.Duration, _ int) bool { return down(at) }, most: ideal + 10*time.Second + 12*time.Second, lost: 40,
		},
		"errors above 10 at once": {full: func(_ time.Duration, busy int) bool { return busy >= 10 }, most: 11 * time.Second, lost: 25},
		"errors above 1 at once":  {full: func(_ time.Duration, busy int) bool { return busy >= 1 }, most: 100 * time.Second, lost: 48},
	} {
		bubble(t, name, func(t *testing.T) {
			began := time.Now()
			var busy, lost, last atomic.Int64
			post := func(_ context.Context, item int) (int, error) {
				bad := c.bad != nil && c.bad(item)
				level := busy.Add(1)
				full := c.full != nil && c.full(time.Since(began), int(level-1))
				if !full {
					defer busy.Add(-1)
				} else if busy.Add(-1); !bad {
					lost.Add(1)
				}
				if time.Sleep(tenth); !bad {
					last.Store(int64(time.Since(began)))
				}
				return 0, errorIf(bad || full, atmost.Final(atmost.Throttled(errBoom, 0)))
			}
			_, _ = atmost.Map(bg, atmost.New(16, atmost.Adaptive()), upTo(800), post, atmost.KeepGoing())
			inRange(t, "time of the healthy ones", time.Duration(last.Load()), 0, c.most)
			inRange(t, "healthy ones lost", int(lost.Load()), 0, c.lost)
		})
	}
}

// Refusals that come by the item and not by the load must not lower the pace bit by bit.
func TestAdaptiveKeepsItsSpeedThroughALongJobWithRareFaults(t *testing.T) {
	const items, limit, latency = 20_000, 32, 20 * time.Millisecond
	for _, every := range []int{100, 500} {
		for _, kind := range []string{"refused once", "failing once", "mixed with bad ones", "at random"} {
			bubble(t, fmt.Sprintf("one in %d, %s", every, kind), func(t *testing.T) {
				rng := rand.New(rand.NewPCG(1, uint64(every)))
				l, began := atmost.New(limit, atmost.Adaptive()), time.Now()
				var healthy []*atmost.Future[int]
				var lastHealthy atomic.Int64
				for i := range items {
					var first error
					place := (i + every/2) % every
					bad := kind == "mixed with bad ones" && (place == 5 || place == 6)
					switch {
					case kind == "at random" && rng.IntN(every) == 0, place == 0 && (kind == "refused once" || kind == "mixed with bad ones"):
						first = atmost.Throttled(errBoom, 0)
					case kind != "at random" && kind != "refused once" && place == 1:
						first = errBoom
					}
					f := atmost.Submit(bg, l, func(context.Context) (int, error) {
						time.Sleep(latency)
						if err := first; bad || err != nil {
							first = nil
							return 0, cmp.Or(err, errBoom)
						}
						lastHealthy.Store(int64(time.Since(began)))
						return 0, nil
					}, atmost.Retry(2))
					if !bad {
						healthy = append(healthy, f)
					}
				}
				_, err := atmost.All(bg, healthy)
				must(t, err)
				ratio := float64(lastHealthy.Load()) / float64(items*latency/limit)
				if ratio > 2 {
					t.Errorf("it took %.1f times as long as without faults", ratio)
				}
				l.Clear()
				must(t, l.Wait(bg))
			})
		}
	}
}

func oneOf[T any](random *rand.Rand, of ...T) T { return of[random.IntN(len(of))] }

// inTurn has each of some callers take the next item once its last is done.
func inTurn(callers, items int, call func(item int)) {
	var next atomic.Int64
	var wg sync.WaitGroup
	for range callers {
		wg.Go(func() {
			for item := next.Add(1) - 1; item < int64(items); item = next.Add(1) - 1 {
				call(int(item))
			}
		})
	}
	wg.Wait()
}

// Callers that each wait for their call leave no queue to take a probe from.
func TestAdaptiveLosesNothingInAClosedLoop(t *testing.T) {
	const items = 200
	seeds := []uint64{9815, 35565} // a healthy task is overtaken ten times under lasting overload
	for seed := range uint64(*closedLoops) {
		seeds = append(seeds, seed)
	}
	for _, seed := range seeds {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			callers, latency := oneOf(random, 1, 2, 4, 8, 32), oneOf(random, tenth/10, tenth, time.Second, 5*time.Second)
			badShare, noise := oneOf(random, 0, 0.02, 0.1), oneOf(random, 0, 0.05)
			full := oneOf(random, above(64), above(3), bucket(3/latency.Seconds(), 3))
			outage, outageAt := oneOf(random, 0, 10*time.Second, time.Minute), 2*callers+random.IntN(items-2*callers)
			bad := make([]bool, items)
			for item := range bad {
				bad[item] = random.Float64() < badShare
			}
			s := service{wait: oneOf(random, 0, time.Second, 30*time.Second)}
			var back time.Time
			s.slows = func(int) time.Duration { return latency * time.Duration(700+random.IntN(600)) / 1000 }
			s.refuses = func(item, busy int) bool {
				if item == outageAt && back.IsZero() {
					back = time.Now().Add(outage)
				}
				return time.Now().Before(back) || bad[item] || random.Float64() < noise || full(item, busy)
			}
			l, retry := atmost.New(64, atmost.Adaptive()), atmost.Retry(oneOf(random, 0, 2))
			must(t, l.Do(bg, succeed))
			inTurn(callers, items, func(item int) {
				err := l.Do(bg, func(ctx context.Context) error { _, err := s.call(ctx, item); return err }, retry)
				if err != nil && !bad[item] {
					t.Errorf("seed %d, item %d: %v", seed, item, err)
				}
			})
		})
	}
}

func TestAdaptiveEndsABadTaskSoonAfterOneMishap(t *testing.T) {
	for name, mishap := range map[string]func(attempt int) error{
		"a passing fault": func(attempt int) error { return errorIf(attempt == 1, errBoom) },
		"a denial":        func(int) error { return atmost.MaybeThrottled(errBoom) },
	} {
		bubble(t, name, func(t *testing.T) {
			began, attempts := time.Now(), 0
			results := atmost.Stream(bg, atmost.New(8, atmost.Adaptive()), slices.Values(upTo(200)), func(_ context.Context, item int) (int, error) {
				if time.Sleep(tenth); item == 20 {
					attempts++
					return 0, mishap(attempts)
				}
				return 0, errorIf(item == 100, errBoom)
			}, atmost.Retry(3))
			for item, r := range results {
				if item != 20 {
					equal(t, fmt.Sprint("item ", item, " failed"), r.Err != nil, item == 100)
				}
			}
			inRange(t, "time", time.Since(began), 0, 10*time.Second)
		})
	}
}

func TestAdaptiveWaitsOutABanBesideABadTask(t *testing.T) {
	for _, from := range []int{60, 80, 100, 140} {
		bubble(t, fmt.Sprint("from item ", from), func(t *testing.T) {
			l := atmost.New(64, atmost.Adaptive())
			var mu sync.Mutex
			var until time.Time
			inTurn(10, 300, func(item int) {
				err := l.Do(bg, func(context.Context) error {
					time.Sleep(tenth + time.Duration(item)*time.Microsecond)
					mu.Lock()
					defer mu.Unlock()
					if item == from && until.IsZero() {
						until = time.Now().Add(45 * time.Second)
						return atmost.Throttled(errBoom, 0)
					}
					return cmp.Or(errorIf(time.Now().Before(until), atmost.MaybeThrottled(errBoom)), errorIf(item == 30, errBoom))
				}, atmost.Retry(3))
				if err != nil && item != 30 {
					t.Errorf("item %d: %v", item, err)
				}
			})
		})
	}
}
