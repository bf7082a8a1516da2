package atmost_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/atmost/atmost"
)

// meet runs n items, each of whose attempts takes a tenth of a second and then meets its trouble, if any.
func meet(l *atmost.Limiter, n int, meets func(item int) trouble) (errs []error) {
	errs = make([]error, n)
	futures := make([]*atmost.Future[int], n)
	for item := range n {
		futures[item] = atmost.Submit(bg, l, func(ctx context.Context) (int, error) {
			m := meets(item)
			if time.Sleep(tenth); m == nil {
				return item, nil
			}
			return item, m(ctx)
		}, atmost.Retry(3), atmost.Timeout(10*time.Second))
	}
	for item, f := range futures {
		_, errs[item] = f.Wait(bg)
	}
	return errs
}

func failsOnce(context.Context) error { return atmost.Final(atmost.Throttled(errBoom, 0)) }

func TestAdaptiveWaitsOutAnOutageThatFollowsBadTasks(t *testing.T) {
	for name, c := range map[string]struct {
		earlier, hanging int
		meets            trouble
		rest             time.Duration
	}{
		"that were refused, before more that hang": {20, 150, refuses, time.Minute},
		"that could not be repeated":               {190, 0, failsOnce, 5 * time.Second},
		"that hung":                                {150, 0, hangs, 0},
	} {
		bubble(t, name, func(t *testing.T) {
			l := atmost.New(16, atmost.Adaptive())
			must(t, l.Do(bg, succeed))
			meet(l, c.earlier, func(int) trouble { return c.meets })
			time.Sleep(c.rest)
			const healthy = 5
			began := time.Now()
			errs := meet(l, healthy+c.hanging, func(item int) trouble {
				switch {
				case time.Since(began) < 20*time.Second:
					return refuses
				case item >= healthy:
					return hangs
				}
				return nil
			})
			for _, err := range errs[:healthy] {
				must(t, err)
			}
		})
	}
}

func TestAdaptiveHonoursNamedWaitsBetweenTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, began := atmost.New(64, atmost.Adaptive()), time.Now()
		var mu sync.Mutex
		var refusedAt time.Time
		s := service{latency: tenth, refuses: bucket(5, 5)}
		_, err := atmost.Map(bg, l, upTo(190), func(ctx context.Context, item int) (int, error) {
			if time.Since(began) < 10*time.Second {
				return s.call(ctx, item)
			}
			mu.Lock()
			if since := time.Since(refusedAt); time.Since(began) > 7*time.Minute && since > 0 && since < time.Minute {
				t.Errorf("a start %v into a wait, at %v", since, time.Since(began))
			}
			mu.Unlock()
			time.Sleep(tenth)
			mu.Lock()
			defer mu.Unlock()
			refusedAt = time.Now()
			return 0, atmost.Throttled(errBoom, time.Minute)
		}, atmost.KeepGoing())
		is(t, err, atmost.ErrGaveUp)
		inRange(t, "time", time.Since(began), 7*time.Minute, 40*time.Minute)
	})
}

func TestAdaptiveDoesNotTakeLittleDemandForASlowLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, calls := atmost.New(8, atmost.Adaptive(), atmost.Rate(1, 2*time.Second)), 0
		s := service{latency: tenth, refuses: func(int, int) bool { calls++; return calls%5 == 0 }}
		s.finishes(t, l, 100)
		began := time.Now()
		s.refuses = always
		equal(t, "failures", len(s.failures(l, 20)), 20)
		inRange(t, "time", time.Since(began), 2*time.Minute, 3*time.Minute)
	})
}

func TestAdaptiveBelievesADenialLongAfterTheLastRefusal(t *testing.T) {
	for _, denied := range []int{1, 50} {
		bubble(t, fmt.Sprint(denied), func(t *testing.T) {
			l := atmost.New(16, atmost.Adaptive())
			s := service{latency: tenth, refuses: func(item, _ int) bool { return item%30 == 7 }}
			equal(t, "failures", len(s.failures(l, 300)), 10)
			time.Sleep(2 * time.Minute)
			began := time.Now()
			for _, err := range meet(l, denied, func(int) trouble { return denies }) {
				is(t, err, errBoom)
			}
			inRange(t, "time", time.Since(began), 0, 2*time.Second)
		})
	}
}

func TestAdaptiveSpacesTheRepeatsOfADenialThatTakesNoTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, attempts := atmost.New(10, atmost.Adaptive()), 0
		must(t, l.Go(bg, sleep(time.Second)))
		time.Sleep(time.Millisecond)
		is(t, l.Do(bg, func(ctx context.Context) error {
			if attempts++; attempts > 100 {
				return nil
			}
			return denies(ctx)
		}), errBoom)
		inRange(t, "attempts", attempts, 2, 15)
		must(t, l.Wait(bg))
	})
}

func TestAdaptiveKeepsHealthyTasksUnderASlowLimitThatHasAnOutage(t *testing.T) {
	for from := 20 * time.Second; from < 3*time.Minute; from += 27 * time.Second {
		for _, length := range []time.Duration{30 * time.Second, time.Minute} {
			bubble(t, fmt.Sprint(length, " from ", from), func(t *testing.T) {
				began, full := time.Now(), bucket(1.0/20, 1)
				bad := func(item int) bool { return item%5 < 2 }
				s := service{latency: tenth, wait: 2 * time.Second, refuses: func(item, busy int) bool {
					at := time.Since(began)
					return at > from && at < from+length || bad(item) || full(item, busy)
				}}
				for item, err := range s.failures(atmost.New(16, atmost.Adaptive()), 60, atmost.Unordered()) {
					if !bad(item) {
						t.Errorf("item %d: %v", item, err)
					}
				}
			})
		}
	}
}
