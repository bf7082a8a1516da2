package redislimit_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/atmost/atmost"
	"github.com/atmost/atmost/internal/redistest"
	"github.com/atmost/atmost/redislimit"
)

func TestARefundWakesAnotherProcess(t *testing.T) {
	t.Parallel()
	for what, rule := range map[string]atmost.Option{"overall": tokensPer(100, time.Hour), "of a key": atmost.PerKey(5, tokensPer(100, time.Hour))} {
		t.Run(what, func(t *testing.T) {
			f := newFleet(t, longLease)
			slot := hold(t, f.limiter(5, rule), tokens(100), atmost.Key("x"))
			waiter := ask(t, f.limiter(5, rule), tokens(60), atmost.Key("x"))
			f.awaitListeners(1)
			atmost.Spent(slot.Context(), budget, 41)
			waiter.stillWaits()
			must(t, atmost.Yield(slot.Context(), func(context.Context) error { // when it has no claim
				atmost.Spent(slot.Context(), budget, 40)
				return waiter.result()
			}))
		})
	}
}

func TestARefundThatIsSentTwiceCountsOnce(t *testing.T) {
	f := newFleet(t, longLease)
	proxy := redistest.NewProxy(t, f.Server)
	l := f.limiterOn(&redis.Options{Addr: proxy.Addr}, 5, tokensPer(100, time.Hour))
	slot := hold(t, l, tokens(100))
	lost := loseNextReply(proxy, redistest.Cut)
	atmost.Spent(slot.Context(), budget, 70)
	slot.Release()
	receive(t, "the reply is lost", lost)
	must(t, l.Wait(patient(t)))
	is(t, l.Do(bg, succeed, tokens(31), atmost.NoWait()), atmost.ErrBusy)
	must(t, l.Do(bg, succeed, tokens(30), atmost.NoWait()))
}

func TestAKeyThatWaitsForItsRateBlocksNoOther(t *testing.T) {
	f := newFleet(t, longLease)
	rule := atmost.PerKey(4, atmost.Rate(1, time.Hour))
	a, b := f.limiter(1, rule), f.limiter(1, rule)
	hold(t, a, atmost.Key("slow")).Release()
	waiters := []*asking{ask(t, a, atmost.Key("slow")), ask(t, b, atmost.Key("slow")), ask(t, b, atmost.Key("slow"))}
	f.awaitListeners(2)
	scripts := f.Scripts()
	waiters[0].stillWaits()
	equal(t, "requests while they wait", f.Scripts(), scripts)
	for i, l := range []*atmost.Limiter{a, b} {
		hold(t, l, atmost.Key(fmt.Sprint(i))).Release()
	}

	f.limiter(1).SetKey("slow", 4, atmost.Rate(4, time.Hour))
	for _, w := range waiters {
		go func() { <-w.done; w.slot.Release() }()
	}
	for _, w := range waiters {
		must(t, w.result())
	}
	is(t, a.Do(bg, succeed, atmost.Key("slow"), atmost.NoWait()), atmost.ErrBusy)
}

func TestOverKeyLimitKnowsWhatHoldsATaskInTheStore(t *testing.T) {
	f := newFleet(t, longLease)
	rule := atmost.PerKey(1, atmost.Rate(1, time.Hour))
	a, b := f.limiter(2, rule), f.limiter(2, rule)
	a.SetKey("full", 1)
	hold(t, a, atmost.Key("spent")).Release()
	hold(t, a, atmost.Key("full"))
	hold(t, a)
	for key, want := range map[string]string{"spent": "1h0m0s true", "full": "0s true", "other": "0s false"} {
		refusal := func(impatient atmost.TaskOption) string {
			wait, over := atmost.OverKeyLimit(b.Do(bg, succeed, atmost.Key(key), impatient))
			return fmt.Sprint(wait.Round(time.Minute), over)
		}
		equal(t, key, refusal(atmost.NoWait()), want)
		// On a busy machine the wait may end before the server has answered.
		eventually(t, key+" gives "+want, func() bool { return refusal(atmost.MaxWait(300*time.Millisecond)) == want })
	}
}

func TestCheapTasksDoNotStarveADearOne(t *testing.T) {
	t.Parallel()
	rule := tokensPer(20, 100*time.Millisecond)
	for what, opt := range map[string]atmost.Option{"overall": rule, "of a key": atmost.PerKey(4, rule)} {
		t.Run(what, func(t *testing.T) {
			f := newFleet(t, longLease)
			ctx, cancel := context.WithCancel(bg)
			var callers sync.WaitGroup
			defer callers.Wait()
			defer cancel()
			cheap := f.limiter(4, opt)
			var ran atomic.Int64
			for range 8 {
				callers.Go(func() {
					for cheap.Do(ctx, func(context.Context) error { time.Sleep(15 * time.Millisecond); return nil }, tokens(1), atmost.Key("x")) == nil {
						ran.Add(1)
					}
				})
			}
			// On a slow machine they may never have to wait, but they still keep the window from emptying.
			eventually(t, "the cheap tasks are under way", func() bool { return ran.Load() > 20 })
			dear := f.limiter(4, opt)
			for range 3 {
				began := time.Now()
				hold(t, dear, tokens(20), atmost.Key("x")).Release()
				atMost(t, "the wait", time.Since(began), slack)
			}
		})
	}
}

func TestATaskDearerThanAnothersBudgetGoesAlone(t *testing.T) {
	f := newFleet(t, longLease)
	strict := f.limiter(5, tokensPer(10, time.Hour))
	hold(t, strict)
	hold(t, f.limiter(5, tokensPer(100, time.Hour)), tokens(50))
	is(t, strict.Do(bg, succeed, tokens(1), atmost.NoWait()), atmost.ErrBusy)
}

func TestSetRulesEndsAnothersTaskThatNoLongerFits(t *testing.T) {
	f := newFleet(t, longLease)
	a, b := f.limiter(5, tokensPer(100, time.Hour)), f.limiter(5, tokensPer(100, time.Hour))
	hold(t, a, tokens(30))
	dear := ask(t, b, tokens(80))
	f.awaitListeners(1)
	a.SetRules(tokensPer(50, time.Hour))
	is(t, dear.result(), atmost.ErrTooHeavy)
	hold(t, b, tokens(20))
}

func TestSetKeyComesBackAndTheLatestCallWins(t *testing.T) {
	f := newFleet(t, longLease) // a short one would also cut the time that a reply may take
	a, b := f.limiter(9), f.limiter(9)
	keys := func(l *atmost.Limiter) string {
		slot := hold(t, l)
		defer slot.Release()
		return fmt.Sprint(f.status().Keys)
	}
	a.SetKey("x", 1)
	a.SetKey("y", 2)
	must(t, a.Wait(patient(t)))
	equal(t, "what a newcomer finds", keys(b), "[{x 1 []} {y 2 []}]")
	b.ResetKey("x")
	b.SetKey("y", 3)
	must(t, b.Wait(patient(t)))
	kept := f.Client.PTTL(bg, key).Val()
	atLeast(t, "the time until the server forgets", kept, longLease-redistest.Patience)
	atMost(t, "the time until the server forgets", kept, longLease+slack)
	must(t, f.Client.Del(bg, key).Err())
	hold(t, a) // which has not heard of those
	equal(t, "what an idle process brings back", keys(a), "[{x 1 []} {y 2 []}]")
	equal(t, "what the other makes of it", keys(b), "[{y 3 []}]")
	hold(t, a).Release() // it hears with its next request
	must(t, a.Do(bg, succeed, atmost.Key("x"), atmost.Weight(5)))
}

func TestManyKeysAreToldOnce(t *testing.T) {
	f := newFleet(t, longLease)
	l, proxy := f.proxied(1)
	for i := range 3000 {
		l.SetKey(fmt.Sprint(i), 1, atmost.Rate(1, time.Hour))
	}
	must(t, l.Wait(patient(t)))
	bytes := 0
	proxy.Set(func(p packet) redistest.Fate { bytes += len(p.Data); return redistest.Pass })
	hold(t, l, atmost.Key("7")).Release()
	must(t, l.Wait(patient(t)))
	proxy.Set(nil)
	atMost(t, "bytes for one task", bytes, 2000)
	is(t, f.limiter(1).Do(bg, succeed, atmost.Key("7"), atmost.NoWait()), atmost.ErrBusy)
}

func TestManyKeysTravelInParts(t *testing.T) {
	f := newFleet(t, longLease)
	const keys = 7000
	var most atomic.Int64
	client := &rewriter{Client: f.Client, rewrite: func(script string, args []any) (string, []any) {
		most.Store(max(most.Load(), int64(len(args)/4))) // for each call
		return script, args
	}}
	l := atmost.New(9, atmost.Shared(redislimit.New(client, name, redislimit.Lease(longLease))))
	for i := range keys {
		l.SetKey(fmt.Sprint(i), 1, atmost.Rate(1, time.Hour))
	}
	last := atmost.Key(fmt.Sprint(keys - 1))
	must(t, l.Do(bg, succeed, last))
	is(t, l.Do(bg, succeed, last, atmost.NoWait()), atmost.ErrBusy)
	must(t, l.Wait(patient(t)))
	atMost(t, "calls in a request", most.Load(), 1100)

	newcomer, proxy := f.proxied(9)
	var replies atomic.Int64
	proxy.Set(func(p packet) redistest.Fate {
		replies.Add(int64(strings.Count(p.Data, "\nuntil ")))
		return redistest.Pass
	})
	must(t, newcomer.Do(bg, succeed))
	must(t, newcomer.Wait(patient(t)))
	atLeast(t, "replies that leave some for later", replies.Load(), 2)
	eventually(t, "it has heard of every key", func() bool {
		for i := range keys {
			if !errors.Is(newcomer.Do(bg, succeed, atmost.Key(fmt.Sprint(i)), atmost.Weight(2)), atmost.ErrTooHeavy) {
				return false
			}
		}
		return true
	})
}

func TestManyKeysAreForgottenInParts(t *testing.T) {
	f := newFleet(t, longLease)
	const keys = 6000
	f.inLua([]atmost.Option{tokensPer(1, 9000*time.Hour)}, func(s *scene) {
		s.try("", 1) // which keeps the hash
		s.end(-1)
		l := s.next()
		for i := range keys {
			l.SetKey(fmt.Sprint(i), 1)
		}
		must(t, l.Wait(patient(t)))
		for range 2 { // the second time, some are still left from the first
			s.pass(2000 * time.Hour)
			l = atmost.New(sceneLimit, atmost.Shared(f.onClock()))
			l.SetKey("5999", 2)
			must(t, l.Wait(patient(t)))
			atLeast(t, "records left for later", f.Client.HLen(bg, key).Val(), keys/2)
		}
		for i := range 8 {
			must(t, l.Do(bg, succeed, atmost.Key(fmt.Sprint(i*700)), atmost.Weight(2), atmost.NoWait()))
			must(t, l.Wait(patient(t)))
		}
		atMost(t, "records in the end", f.Client.HLen(bg, key).Val(), 5)
	})
}

func TestPriorityHoldsWhateverTasksNeed(t *testing.T) {
	t.Parallel()
	for what, c := range map[string]struct {
		needs atmost.TaskOption
		place int
	}{"the same cost": {tokens(10), 0}, "another cost": {tokens(9), 1}, "another weight": {atmost.Weight(2), 1}} {
		t.Run(what, func(t *testing.T) {
			f := newFleet(t, longLease)
			l, started := f.limiter(4, tokensPer(10, time.Hour)), make(chan string, 5)
			running := hold(t, f.limiter(4, tokensPer(10, time.Hour)), tokens(10))
			task := func(name string) func(context.Context) {
				return func(ctx context.Context) {
					started <- name
					atmost.Spent(ctx, budget, 0) // which lets the next one start
				}
			}
			for range 4 {
				must(t, l.Go(bg, task("plain"), tokens(10)))
			}
			must(t, l.Go(bg, task("urgent"), tokens(10), c.needs, atmost.Priority(9)))
			atmost.Spent(running.Context(), budget, 0)
			running.Release()
			var order []string
			for range 5 {
				order = append(order, receive(t, "a task starts", started))
			}
			must(t, l.Wait(patient(t)))
			equal(t, "the urgent task's place", slices.Index(order, "urgent"), c.place)
		})
	}
}

func TestARenewalCoversOnlySomeOfManyWaitingKeys(t *testing.T) {
	f := newFleet(t, 2*shortLease)
	const keys = 2100
	proxy := redistest.NewProxy(t, f.Server)
	l := f.limiterOn(&redis.Options{Addr: proxy.Addr}, 200, atmost.PerKey(1, atmost.Rate(1, time.Hour)))
	for i := range 2 * keys {
		must(t, l.Go(bg, func(context.Context) {}, atmost.Key(fmt.Sprint(i%keys))))
	}
	f.await(0, keys)
	sizes := make(chan int, 99)
	proxy.Set(func(p packet) redistest.Fate {
		var args int
		if _, err := fmt.Sscanf(p.Data, "*%d", &args); err == nil && isRequest(p) && len(sizes) < cap(sizes) {
			sizes <- args / 7 // for each batch
		}
		return redistest.Pass
	})
	eventually(t, "a renewal covers a third", func() bool {
		n := receive(t, "it renews", sizes)
		return n > keys/4 && n < keys/2
	})
	equal(t, "tasks cleared", l.Clear(), keys)
	f.await(0, 0)
}

func TestKeysWindowsDoNotPileUp(t *testing.T) {
	f := newFleet(t, longLease)
	const per = 50 * time.Millisecond
	l := f.limiter(2, atmost.PerKey(1, atmost.Rate(5, per), tokensPer(9, per)))
	hold(t, l)
	f.await(1, 0)
	before := f.Client.HLen(bg, key).Val()
	for i := range 200 {
		slot := hold(t, l, atmost.Key(fmt.Sprint(i)), tokens(3))
		atmost.Spent(slot.Context(), budget, i%6)
		slot.Release()
	}
	eventually(t, "only the holder is left", func() bool {
		hold(t, l).Release()
		f.await(1, 0)
		return f.Client.HLen(bg, key).Val() == before
	})
}

func TestClearPauseReachesThoseWhoSitItOut(t *testing.T) {
	f := newFleet(t, shortLease)
	a, b := f.limiter(2), f.limiter(2)
	for _, key := range []string{"x y", "z"} {
		hold(t, a, atmost.Key(key)).Done(atmost.Throttled(nil, time.Hour))
	}
	must(t, a.Wait(patient(t)))
	own, told, other := ask(t, a, atmost.Key("x y")), ask(t, b, atmost.Key("x y")), ask(t, a, atmost.Key("z"))
	eventually(t, "it hears of the pause", func() bool { return b.Stats().Held == atmost.HeldByThrottle })
	for _, want := range []bool{true, false} {
		cleared, err := f.backend().ClearPause(bg, "x y")
		must(t, err)
		equal(t, "cleared", cleared, want)
	}
	own.get()
	told.get()
	other.stillWaits()
}

func TestRandomMixesUnderRulesThatChange(t *testing.T) {
	t.Parallel()
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			f := newFleet(t, longLease)
			m, random := &mix{seed: seed, limit: 5, perKey: 3, costs: true}, rand.New(rand.NewPCG(seed, 99))
			rules := func() []atmost.Rule {
				per := time.Duration(2+random.IntN(4)) * time.Millisecond
				return []atmost.Rule{tokensPer(10+random.IntN(20), per), atmost.Rate(1+random.IntN(4), per)}[:random.IntN(3)]
			}
			var limiters []*atmost.Limiter
			for range 3 {
				limiters = append(limiters, f.limiter(m.limit, append(rules(), atmost.PerKey(m.perKey, rules()...))...))
			}
			ctx, cancel := context.WithCancel(bg)
			var changes sync.WaitGroup
			changes.Go(func() {
				for ; seed > 0 && ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
					switch l, key := limiters[random.IntN(3)], strings.Repeat("k", 1+random.IntN(2)); random.IntN(3) {
					case 0:
						l.SetKey(key, m.perKey, rules()...)
					case 1:
						l.ResetKey(key)
					default:
						l.SetRules(rules()...)
					}
				}
			})
			m.run(t, limiters, 30)
			cancel()
			changes.Wait()
			f.await(0, 0)
			if seed == 0 { // the others' calls stay for a lease
				f.awaitEmpty()
			}
		})
	}
}
