package atmost_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/atmost/atmost"
	"github.com/atmost/atmost/backend"
)

// A store is a Backend for one limiter, whose decisions the test makes.
// Package redislimit tests the real one.
type store struct {
	wake func()
	sent func() // if not nil, is started after each Send

	mu      sync.Mutex
	waiting []backend.Claim
	held    []backend.Claim
	pauses  []backend.KeyPause
	report  backend.Report
}

func (s *store) Join(_ backend.Limits, wake func()) backend.Member {
	s.wake = wake
	return s
}

func (s *store) Send(c backend.Changes) {
	s.mu.Lock()
	defer s.mu.Unlock()
	released := func(claim backend.Claim) bool { return slices.Contains(c.Releases, claim.ID) }
	s.waiting = slices.DeleteFunc(append(s.waiting, c.Claims...), released)
	s.held = slices.DeleteFunc(s.held, released)
	s.pauses = append(s.pauses, c.Pauses...)
	if s.sent != nil {
		go s.sent()
	}
}

func (s *store) Receive() backend.Report {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.report
	s.report = backend.Report{Outage: r.Outage, Elsewhere: r.Elsewhere}
	return r
}

func (s *store) Flush(context.Context) error { return nil }

func (s *store) decide(fn func(*backend.Report)) {
	s.mu.Lock()
	fn(&s.report)
	s.mu.Unlock()
	s.wake()
}

func (s *store) grantFirst(r *backend.Report) {
	r.Granted = append(r.Granted, s.waiting[0].ID)
	s.held, s.waiting = append(s.held, s.waiting[0]), s.waiting[1:]
}

// keys returns those of the waiting claims, once nothing moves.
func (s *store) keys() (keys []string) {
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.waiting {
		keys = append(keys, c.Key)
	}
	return keys
}

func TestAdaptiveTakesUpWhatOtherProcessesLeave(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var elsewhere atomic.Int64
		elsewhere.Store(8)
		s := &store{}
		s.sent = func() {
			s.decide(func(r *backend.Report) {
				for r.Elsewhere = int(elsewhere.Load()); len(s.waiting) > 0; {
					s.grantFirst(r)
				}
			})
		}
		down := service{latency: tenth, wait: time.Second, refuses: func(_, busy int) bool { return busy+int(elsewhere.Load()) >= 12 }}
		time.AfterFunc(5*time.Second, func() { elsewhere.Store(0) })
		took := down.finishes(t, atmost.New(64, atmost.Shared(s), atmost.Adaptive()), 800)
		inRange(t, "time", took, 10*time.Second, 13*time.Second) // 21 s with 4 at once throughout
	})
}

func TestAdaptiveStartsLowerWhenShared(t *testing.T) {
	for want, opts := range map[int][]atmost.AdaptiveOption{2: nil, 5: {atmost.StartAt(5)}} {
		bubble(t, fmt.Sprint(want), func(t *testing.T) {
			s := &store{}
			l := atmost.New(64, atmost.Shared(s), atmost.Adaptive(opts...))
			for range 9 {
				must(t, l.Go(bg, nothing))
			}
			equal(t, "claims", len(s.keys()), want)
			l.Clear()
		})
	}
}

func TestShared(t *testing.T) {
	bubble(t, "a parked claim makes room for another key", func(t *testing.T) {
		s := &store{}
		l := atmost.New(1, atmost.Shared(s), atmost.PerKey(1))
		for _, key := range []string{"a", "a", "b"} {
			must(t, l.Go(bg, nothing, atmost.Key(key)))
		}
		same(t, "claims", s.keys(), "a")
		s.decide(func(r *backend.Report) { r.Parked = []uint64{s.waiting[0].ID} })
		same(t, "claims", s.keys(), "a", "b")
		counts(t, l, 0, 3)
		l.Clear()
		same(t, "claims", s.keys())
	})

	for name, option := range map[string]atmost.Option{"fixed": {}, "Adaptive": atmost.Adaptive()} {
		bubble(t, "another's pause holds a key: "+name, func(t *testing.T) {
			s := &store{}
			l := atmost.New(2, atmost.Shared(s), option)
			must(t, l.Go(bg, nothing, atmost.Key("a")))
			s.decide(func(r *backend.Report) { r.Pauses = []backend.KeyPause{{Key: "a", For: time.Minute}} })
			time.Sleep(time.Minute - 1)
			same(t, "claims", s.keys())
			equal(t, "why", l.Stats().Held, atmost.HeldByThrottle)
			time.Sleep(time.Nanosecond)
			same(t, "claims", s.keys(), "a")
			same(t, "pauses sent back", s.pauses)
			l.Clear()
		})

		bubble(t, "a throttle is passed on, and withdraws its key's claims: "+name, func(t *testing.T) {
			s := &store{}
			l := atmost.New(2, atmost.Shared(s), option)
			atmost.Submit(bg, l, func(context.Context) (int, error) { return 0, atmost.Throttled(errBoom, time.Second) })
			must(t, l.Go(bg, nothing))
			same(t, "claims", s.keys(), "", "")
			s.decide(s.grantFirst)
			same(t, "claims", s.keys())
			same(t, "pauses", s.pauses, backend.KeyPause{For: time.Second})
			l.Clear()
		})
	}

	bubble(t, "a grant goes to a task of higher priority that came after the claim", func(t *testing.T) {
		s, d := &store{}, &diary[int]{}
		l := atmost.New(2, atmost.Shared(s))
		for i, priority := range []int{0, 0, 0, 1} {
			must(t, l.Go(bg, d.task(i), atmost.Priority(priority)))
		}
		for range 4 {
			s.decide(s.grantFirst)
			time.Sleep(time.Minute)
		}
		same(t, "order", d.all(), 3, 0, 1, 2)
	})

	bubble(t, "a task back from Yield does not wait behind claims", func(t *testing.T) {
		s := &store{}
		l := atmost.New(1, atmost.Shared(s))
		must(t, l.Go(bg, func(ctx context.Context) { _ = atmost.Yield(ctx, succeed) }, atmost.Key("parent")))
		must(t, l.Go(bg, nothing, atmost.Key("next")))
		s.decide(s.grantFirst)
		same(t, "claims", s.keys(), "next", "parent")
		l.Clear()
		s.decide(s.grantFirst)
		must(t, l.Wait(bg))
	})

	bubble(t, "a task back from Yield claims its whole weight, even above a lowered limit", func(t *testing.T) {
		s := &store{}
		l := atmost.New(2, atmost.Shared(s))
		must(t, l.Go(bg, func(ctx context.Context) {
			_ = atmost.Yield(ctx, func(context.Context) error { l.SetLimit(1); return nil })
		}, atmost.Weight(2)))
		s.decide(s.grantFirst)
		same(t, "claims", s.keys(), "")
		equal(t, "weight", s.waiting[0].Weight, 2)
		s.decide(s.grantFirst)
		must(t, l.Wait(bg))
	})

	bubble(t, "a lost lease cancels the task, which is retried under a new one", func(t *testing.T) {
		s := &store{}
		l := atmost.New(1, atmost.Shared(s))
		f := atmost.Submit(bg, l, func(ctx context.Context) (int, error) {
			<-ctx.Done()
			is(t, context.Cause(ctx), atmost.ErrLeaseLost)
			return 0, ctx.Err()
		}, atmost.Retry(1))
		for range 2 {
			time.Sleep(time.Minute)
			s.decide(s.grantFirst)
			counts(t, l, 1, 0)
			s.decide(func(r *backend.Report) { r.Failed = []backend.Failure{{ID: s.held[0].ID, Err: atmost.ErrLeaseLost}} })
		}
		equal(t, "error", errOf(f).Error(), "context canceled: "+atmost.ErrLeaseLost.Error())
		is(t, errOf(f), atmost.ErrLeaseLost)
	})

	bubble(t, "a grant whose lease is already lost starts nothing", func(t *testing.T) {
		s := &store{}
		l := atmost.New(1, atmost.Shared(s))
		must(t, l.Go(bg, nothing))
		s.decide(func(r *backend.Report) {
			s.grantFirst(r)
			r.Failed = []backend.Failure{{ID: s.held[0].ID, Err: atmost.ErrLeaseLost}}
		})
		same(t, "claims", s.keys(), "")
		equal(t, "started", l.Stats().Started, 0)
		l.Clear()
	})
}

// vex grants claims in order within limit, and makes trouble at random.
func (s *store) vex(r *backend.Report, rng *rand.Rand, limit int) {
	for len(s.waiting) > 0 {
		first, used, usedByKey := s.waiting[0], 0, 0
		for _, c := range s.held {
			if used += c.Weight; c.Key == first.Key && c.Key != "" {
				usedByKey += c.Weight
			}
		}
		switch trouble := rng.IntN(30); {
		case trouble == 0:
			r.Parked = append(r.Parked, s.waiting[len(s.waiting)-1].ID)
		case trouble == 1:
			r.Pauses = append(r.Pauses, backend.KeyPause{Key: first.Key, For: time.Second})
		case trouble == 2 && used > 0:
			r.Failed = append(r.Failed, backend.Failure{ID: s.held[0].ID, Err: atmost.ErrLeaseLost})
		case trouble == 3 && !first.Resumed:
			r.Failed = append(r.Failed, backend.Failure{ID: first.ID, Err: errors.New("refused")})
		case used+first.Weight > limit || usedByKey+first.Weight > chaosPerKey:
			return
		default:
			s.grantFirst(r)
		}
	}
}

func TestRandomMixesWithASharedStore(t *testing.T) {
	for seed := range uint64(*seeds / 2) {
		bubble(t, fmt.Sprint("seed ", seed), func(t *testing.T) {
			rng, storeRNG := rand.New(rand.NewPCG(seed, 0)), rand.New(rand.NewPCG(seed, 1))
			c, s := &chaos{t: t, tick: time.Second, flood: 20, ceiling: 5}, &store{}
			s.sent = func() { s.decide(func(r *backend.Report) { s.vex(r, storeRNG, c.ceiling) }) }
			opts := []atmost.Option{atmost.Shared(s), atmost.PerKey(chaosPerKey), atmost.Observe(c.observe), {}, {}}
			if seed%2 == 0 {
				opts[3] = atmost.MaxWaiting(rng.IntN(40), atmost.Overflow(rng.IntN(3)))
			}
			if seed%3 == 0 {
				opts[4] = atmost.Adaptive()
			}
			c.l = atmost.New(c.ceiling, opts...)
			c.storm(rng, 25)
			same(t, "claims that wait", s.keys())
			same(t, "claims that are held", s.held)
		})
	}
}

func TestACancelledTaskDoesNotWaitOutAnOutageForItsSlots(t *testing.T) {
	for _, outageAt := range []time.Duration{time.Second, time.Minute} {
		bubble(t, outageAt.String(), func(t *testing.T) {
			s := &store{}
			l := atmost.New(1, atmost.Shared(s))
			ctx, cancel := context.WithTimeout(bg, 10*time.Second)
			defer cancel()
			result := async(func() error {
				return l.Do(ctx, func(ctx context.Context) error { return errors.Join(atmost.Yield(ctx, succeed), ctx.Err()) })
			})
			must(t, l.Go(bg, nothing))
			s.decide(s.grantFirst)
			time.Sleep(outageAt)
			s.decide(func(r *backend.Report) { r.Outage = errBoom })
			is(t, <-result, atmost.ErrLeaseLost)
			same(t, "claims", s.keys(), "")
			l.Clear()
		})
	}
}
