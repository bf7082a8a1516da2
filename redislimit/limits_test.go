package redislimit_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"weak"

	"github.com/redis/go-redis/v9"

	"github.com/atmost/atmost"
	"github.com/atmost/atmost/backend"
	"github.com/atmost/atmost/internal/redistest"
	"github.com/atmost/atmost/redislimit"
)

func TestAWaiterIsWokenAndDoesNotPoll(t *testing.T) {
	f := newFleet(t, longLease)
	a, b := f.limiter(1), f.limiter(1)
	slot := hold(t, a)
	waiter := ask(t, b)
	f.awaitListeners(1)
	equal(t, "why it waits", b.Stats().Held, atmost.HeldByShared)

	before := f.Scripts()
	time.Sleep(time.Second)
	slot.Release()
	slot = waiter.get()
	atMost(t, "requests, with the release and perhaps a late catching up", f.Scripts()-before, 2)
	slot.Release()
	f.finish(a, b)
	f.awaitListeners(0)
}

func TestABusyFleetNeedsOneRoundTripPerTask(t *testing.T) {
	f := newFleet(t, longLease)
	const limiters, tasks = 6, 100
	var done sync.WaitGroup
	for range limiters {
		l := f.limiter(2)
		for range tasks {
			must(t, l.Go(bg, func(context.Context) { time.Sleep(time.Millisecond) }))
		}
		done.Go(func() { _ = l.Wait(patient(t)) })
	}
	done.Wait()
	f.finish()
	atMost(t, "requests", f.Scripts(), limiters*(tasks+6)) // a few to join and subscribe
}

func TestProcessesTakeTurns(t *testing.T) {
	f := newFleet(t, longLease)
	slot := hold(t, f.limiter(1))
	order := make(chan int, 12)
	for i := range 3 {
		l := f.limiter(1)
		for range 4 {
			must(t, l.Go(bg, func(context.Context) { order <- i }))
		}
		f.awaitListeners(i + 1)
	}
	slot.Release()
	for i := range cap(order) {
		equal(t, "whose turn", receive(t, "a task runs", order), i%3)
	}
}

func TestSlowTasksDoNotCrowdOutQuickOnes(t *testing.T) {
	f := newFleet(t, longLease)
	slow, quick := f.limiter(8), f.limiter(8)
	ran := flood(t, quick, sleep(time.Millisecond))
	eventually(t, "the quick one is busy", func() bool { return ran.Load() > 50 })
	release := make(chan struct{})
	defer close(release)
	flood(t, slow, func() { <-release })
	eventually(t, "the slow one has its share", func() bool { return slow.Stats().Running >= 4 })
	until := ran.Load() + 300
	eventually(t, "the quick one goes on", func() bool { return ran.Load() > until })
	equal(t, "the slow one's slots", slow.Stats().Running, 4)
}

func TestAProcessThatKeepsItsShareStarvesNoNewcomer(t *testing.T) {
	f := newFleet(t, longLease)
	rich := f.limiter(4)
	for range 3 {
		hold(t, rich)
	}
	ran := flood(t, f.limiter(4), sleep(time.Millisecond))
	eventually(t, "the last slot is busy", func() bool { return ran.Load() > 10 })
	ask(t, rich)
	f.awaitListeners(2)
	hold(t, f.limiter(4))
}

func TestAHeavyWaiterIsNotStarved(t *testing.T) {
	f := newFleet(t, longLease)
	var g gauge
	for range 2 {
		ran := flood(t, f.limiter(4), func() { g.add(1); time.Sleep(time.Millisecond); g.add(-1) })
		eventually(t, "light tasks run", func() bool { return ran.Load() > 20 })
	}
	slot := hold(t, f.limiter(4), atmost.Weight(4))
	g.add(4)
	time.Sleep(50 * time.Millisecond)
	g.add(-4)
	slot.Release()
	g.mu.Lock()
	defer g.mu.Unlock()
	equal(t, "peak", g.peak, 4)
}

func TestCancellingAHeavyWaiterWakesThoseBehindIt(t *testing.T) {
	f := newFleet(t, longLease)
	hold(t, f.limiter(3))
	heavy := ask(t, f.limiter(3), atmost.Weight(3))
	f.await(1, 1)
	light := ask(t, f.limiter(3))
	f.awaitListeners(2)
	light.stillWaits()
	heavy.cancel()
	is(t, heavy.result(), context.Canceled)
	light.get()
}

func TestAFullKeyBlocksNoOther(t *testing.T) {
	f := newFleet(t, longLease)
	a, b := f.limiter(2, atmost.PerKey(1)), f.limiter(2, atmost.PerKey(1))
	x := hold(t, a, atmost.Key("x"))
	waiter := ask(t, b, atmost.Key("x"))
	f.await(1, 1)
	y := hold(t, b, atmost.Key("y"))
	y.Release()
	waiter.stillWaits()
	x.Release()
	waiter.get().Release()
	f.finish(a, b)
}

func TestAClaimThatWaitsForItsKeyLeavesRoomForOthers(t *testing.T) {
	f := newFleet(t, longLease)
	a, b := f.limiter(3, atmost.PerKey(2)), f.limiter(3, atmost.PerKey(2))
	hold(t, a, atmost.Key("x"))
	waiter := ask(t, b, atmost.Key("x"), atmost.Weight(2))
	f.await(1, 1)
	hold(t, b, atmost.Key("y"), atmost.Weight(2))
	waiter.stillWaits()
}

// Rounding the clock to 14 digits would cost up to 100 µs a window.
func TestARateIsExactToTheMicrosecond(t *testing.T) {
	f := newFleet(t, longLease)
	const per = time.Hour + 7*time.Microsecond
	hold(t, f.limiter(2, atmost.Rate(1, per)))
	const read = `local s = cmsgpack.unpack(redis.call('HGET', KEYS[1], 'state'))
		local m = cmsgpack.unpack(redis.call('HGET', KEYS[1], s.members))
		return s.keepUntil - m.born`
	equal(t, "the window", f.Client.Eval(bg, read, []string{key}).Val(), any(per.Microseconds()))
}

func TestARateOutlivesTheProcessThatSpentIt(t *testing.T) {
	f := newFleet(t, longLease)
	a := f.limiter(1, atmost.Rate(1, time.Hour))
	hold(t, a).Release()
	must(t, a.Wait(patient(t)))
	is(t, ask(t, f.limiter(1, atmost.Rate(1, time.Hour)), atmost.NoWait()).result(), atmost.ErrBusy)
	eventually(t, "only the window keeps the key", func() bool {
		ttl := f.Client.PTTL(bg, key).Val()
		return ttl > 59*time.Minute && ttl <= time.Hour
	})
}

func TestAThrottlePausesItsKeyEverywhere(t *testing.T) {
	f := newFleet(t, longLease)
	const pause = 2 * time.Second
	a, b := f.limiter(1), f.limiter(1)
	slot := hold(t, a, atmost.Key("x"))
	early := ask(t, b, atmost.Key("x"))
	f.awaitListeners(1)
	began := time.Now()
	slot.Done(atmost.Throttled(nil, pause))
	must(t, a.Wait(patient(t)))
	equal(t, "the paused key", f.status().Pauses[0].Key, "x")
	late := ask(t, f.limiter(1), atmost.Key("x"))

	hold(t, b, atmost.Key("y")).Release()
	equal(t, "why it waits", b.Stats().Held, atmost.HeldByThrottle)
	go func() { <-late.done; late.slot.Release() }()
	early.get().Release()
	must(t, late.result())
	atLeast(t, "the wait of the one in line", early.at.Sub(began), pause)
	atLeast(t, "the wait of the newcomer", late.at.Sub(began), pause)
	f.awaitEmpty()
}

func TestAPauseIsCapped(t *testing.T) {
	f := newFleet(t, longLease)
	l := f.limiter(1)
	capped := func(what string) {
		t.Helper()
		for _, left := range []time.Duration{f.status().Pauses[0].For, f.Client.PTTL(bg, key).Val()} {
			if left < 59*time.Minute || left > time.Hour+time.Second {
				t.Fatalf("%s: %v left, want an hour", what, left)
			}
		}
	}
	hold(t, l, atmost.Key("x")).Done(atmost.Throttled(nil, math.MaxInt64))
	must(t, l.Wait(patient(t)))
	capped("a huge wait")

	must(t, f.Client.Eval(bg, `
		local state, p = cmsgpack.unpack(redis.call('HGET', KEYS[1], 'state')), cmsgpack.unpack(redis.call('HGET', KEYS[1], 'px'))
		p.ends = p.ends + 1e13
		state.pausedUntil, state.keepUntil = p.ends, p.ends
		redis.call('HSET', KEYS[1], 'state', cmsgpack.pack(state), 'px', cmsgpack.pack(p))
		return redis.call('PEXPIRE', KEYS[1], 1e10)`, []string{key}).Err())
	hold(t, l, atmost.Key("y")).Release()
	must(t, l.Wait(patient(t)))
	capped("the pause of a version with no cap")
}

func TestOldPausesAndStartsDoNotPileUp(t *testing.T) {
	f := newFleet(t, longLease)
	l := f.limiter(2, atmost.Rate(1_000_000, time.Microsecond), atmost.PerKey(1))
	hold(t, l)
	for i := range 300 {
		hold(t, l, atmost.Key(fmt.Sprint(i))).Done(atmost.Throttled(nil, time.Microsecond))
	}
	f.await(1, 0)
	atMost(t, "records", f.Client.HLen(bg, key).Val(), 12)
}

func TestNoWaitAsksTheServerOnce(t *testing.T) {
	f := newFleet(t, longLease)
	a, b := f.limiter(1), f.limiter(1)
	slot := hold(t, a, atmost.NoWait())
	is(t, b.Do(patient(t), succeed, atmost.NoWait()), atmost.ErrBusy)
	slot.Release()
	f.finish(a, b)
}

func TestYieldLendsItsSlotAndSpendsNoRate(t *testing.T) {
	f := newFleet(t, longLease)
	rate := atmost.Rate(2, time.Hour)
	a, b := f.limiter(1, rate), f.limiter(1, rate)
	must(t, a.Do(patient(t), func(ctx context.Context) error {
		err := atmost.Yield(ctx, func(context.Context) error {
			slot := hold(t, b)
			ask(t, f.limiter(1, rate)) // first in line, for an hour
			f.await(1, 1)
			time.AfterFunc(100*time.Millisecond, slot.Release)
			return nil
		})
		equal(t, "the other's running tasks", b.Stats().Running, 0)
		f.await(1, 1)
		return err
	}))
}

func TestAPausedProcessGivesUpItsPlace(t *testing.T) {
	f := newFleet(t, longLease)
	a, b := f.limiter(1), f.limiter(1)
	slot := hold(t, a)
	waiter := ask(t, b)
	f.await(1, 1)
	b.Pause()
	f.await(1, 0)
	slot.Release()
	hold(t, a).Release()
	waiter.stillWaits()
	b.Resume()
	waiter.get().Release()
	f.finish(a, b)
}

func TestTheStrictestLimitsWinWhileTheirProcessHasWork(t *testing.T) {
	f := newFleet(t, longLease)
	strict, lax := f.limiter(2, atmost.PerKey(1), atmost.Rate(90, time.Minute)), f.limiter(5, atmost.Rate(99, time.Minute))
	slot := hold(t, strict)
	hold(t, lax)
	waiter := ask(t, lax)
	f.await(2, 1)
	equal(t, "limits", fmt.Sprint(f.status().Limits), "{2 1 [{90 1m0s }] []}")
	slot.Release()
	waiter.get()
	hold(t, lax, atmost.Weight(3))
	equal(t, "limits", fmt.Sprint(f.status().Limits), "{5 0 [{99 1m0s }] []}")
}

func TestANewPerKeyLimitCountsTasksThatCameBeforeIt(t *testing.T) {
	f := newFleet(t, longLease)
	lax, strict := f.limiter(3), f.limiter(3, atmost.PerKey(1))
	first := hold(t, lax, atmost.Key("x"))
	other := hold(t, strict, atmost.Key("y"))
	second := ask(t, lax, atmost.Key("x"))
	second.stillWaits()
	is(t, strict.Do(patient(t), succeed, atmost.Key("x"), atmost.NoWait()), atmost.ErrBusy)
	first.Release()
	second.get().Release()
	other.Release()
	f.finish(lax, strict)
}

func TestALowerPerKeyLimitHoldsBackTasksThatAreInLine(t *testing.T) {
	f := newFleet(t, longLease)
	lax, filler := f.limiter(2, atmost.PerKey(2)), f.limiter(2)
	first, filling := hold(t, lax, atmost.Key("x")), hold(t, filler)
	second := ask(t, lax, atmost.Key("x"))
	f.awaitListeners(1)
	strict := f.limiter(2, atmost.PerKey(1))
	other := ask(t, strict, atmost.Key("y"))
	f.awaitListeners(2)
	filling.Release()
	slot := other.get()
	second.stillWaits()

	slot.Release() // and the lower limit goes with its process
	second.get().Release()
	first.Release()
	f.finish(lax, filler, strict)
}

func TestAnothersPerKeyLimitDoesNotLiftMaxWaiting(t *testing.T) {
	f := newFleet(t, longLease)
	lax, strict := f.limiter(2, atmost.MaxWaiting(10, atmost.Reject)), f.limiter(2, atmost.PerKey(1))
	slot := hold(t, strict, atmost.Key("x"))
	for range 100 {
		_ = lax.Go(bg, func(context.Context) {}, atmost.Key("x"))
		time.Sleep(time.Millisecond)
	}
	atMost(t, "waiting tasks", lax.Stats().Waiting, 10)
	slot.Release()
	f.finish(lax, strict)
}

func TestATaskHeavierThanAnothersLimitRunsAlone(t *testing.T) {
	f := newFleet(t, longLease)
	strict := f.limiter(1)
	slot := hold(t, strict)
	heavy := ask(t, f.limiter(3), atmost.Weight(3))
	f.awaitListeners(1)
	next := ask(t, strict)
	heavy.stillWaits()
	slot.Release()
	slot = heavy.get()
	next.stillWaits()
	slot.Release()
	next.get()
}

func TestSetLimitChangesItForAllAndDoesNotRevert(t *testing.T) {
	f := newFleet(t, longLease)
	a, b, admin := f.limiter(1), f.limiter(1), f.limiter(1)
	slots := []atmost.Slot{hold(t, a)}
	first, second := ask(t, b), ask(t, b)
	f.awaitListeners(1)
	admin.SetLimit(4)
	must(t, admin.Wait(patient(t)))
	slots = append(slots, first.get(), second.get())

	newcomer := f.limiter(1)
	slots = append(slots, hold(t, newcomer))
	equal(t, "the newcomer's limit", newcomer.Stats().Limit, 4)
	b.SetLimit(2)
	eventually(t, "the limit is lowered", func() bool { return f.status().Limit == 2 })
	stale := ask(t, admin) // which still believes in 4
	eventually(t, "the later call wins", func() bool { return admin.Stats().Limit == 2 })
	slots[0].Release()
	slots[1].Release()
	stale.stillWaits()
	slots[2].Release()
	slots[3].Release()
	stale.get().Release()
	f.finish(a, b, admin, newcomer)

	hold(t, b)
	equal(t, "the limit after an idle spell", f.status().Limit, 2)
}

func TestSetLimitEndsWithAProcessThatDied(t *testing.T) {
	f := newFleet(t, shortLease)
	l, proxy := f.proxied(1)
	hold(t, l, atmost.Key("x")).Done(atmost.Throttled(nil, time.Hour)) // which keeps the hash
	l.SetLimit(2)
	hold(t, l)
	proxy.Set(func(redistest.Packet) redistest.Fate { return redistest.Cut })
	f.await(0, 0)
	hold(t, f.limiter(8))
	equal(t, "the limit", f.status().Limit, 8)
}

// unpack fails near 8,000 items.
func TestManyClaimsInOneRequest(t *testing.T) {
	f := newFleet(t, longLease)
	const tasks = 5000
	l := f.limiter(math.MaxInt, atmost.PerKey(math.MaxInt))
	l.Pause()
	release := make(chan struct{})
	for i := range tasks {
		must(t, l.Go(bg, func(context.Context) { <-release }, atmost.Key(fmt.Sprint(i))))
	}
	l.Resume()
	f.await(tasks, 0)
	close(release)
	f.finish(l)
}

func TestNamesAndKeysAreOnlyText(t *testing.T) {
	f := newFleet(t, longLease)
	texts := []string{"a", "A", "a}", "}", "{a}", "a b", "a%20b", "*", "state", "r:1", "');--", "\x00\xff\r\n", strings.Repeat("é", 5000)}
	keyed := f.limiter(len(texts), atmost.PerKey(1))
	for _, text := range texts {
		hold(t, atmost.New(1, atmost.Shared(redislimit.New(f.Client, text))), atmost.NoWait())
		hold(t, keyed, atmost.Key(text), atmost.NoWait())
	}
	other := f.limiter(99, atmost.PerKey(1))
	for _, text := range texts {
		is(t, ask(t, other, atmost.Key(text), atmost.NoWait()).result(), atmost.ErrBusy)
	}
}

// Channels ignore the database number.
func TestDatabasesDoNotHearEachOther(t *testing.T) {
	f := newFleet(t, longLease)
	var slots []atmost.Slot
	var waiters []*asking
	for db := range 2 {
		slots = append(slots, hold(t, f.limiterOn(&redis.Options{Addr: f.Addr, DB: db}, 1)))
		waiters = append(waiters, ask(t, f.limiterOn(&redis.Options{Addr: f.Addr, DB: db, Protocol: 2 + db}, 1)))
	}
	f.awaitListeners(2)
	slots[0].Release()
	waiters[0].get()
	waiters[1].stillWaits()
	slots[1].Release()
	waiters[1].get()
}

// A goroutine or a timer would keep the limiter alive.
func TestAnIdleLimiterNeedsNoClosing(t *testing.T) {
	f := newFleet(t, longLease)
	slot, l := hold(t, f.limiter(1)), f.limiter(1)
	must(t, l.Go(bg, func(context.Context) {}))
	f.awaitListeners(1)
	slot.Release()
	gone := weak.Make(l)
	eventually(t, "the limiter is collected", func() bool {
		time.Sleep(200 * time.Millisecond)
		runtime.GC()
		return gone.Value() == nil
	})
	f.awaitListeners(0)
	f.finish()
}

func TestMisuseIsNamed(t *testing.T) {
	client := redis.NewClient(&redis.Options{Addr: "127.0.0.1:1"}) // never used
	defer client.Close()
	for want, misuse := range map[string]func(){
		"a client": func() { redislimit.New(nil, name) },
		"a name":   func() { redislimit.New(client, "") },
		"Lease":    func() { redislimit.New(client, name, redislimit.Lease(15)) },
	} {
		func() {
			defer func() {
				err, _ := recover().(error)
				contains(t, err, want)
			}()
			misuse()
		}()
	}
}

func TestTheKeyAlwaysExpires(t *testing.T) {
	f := newFleet(t, longLease)
	l := f.limiter(1)
	for range 2 { // the second time, it has been emptied
		slot := hold(t, l)
		ttl := f.Client.PTTL(bg, key).Val()
		atLeast(t, "TTL", ttl, longLease-time.Minute)
		atMost(t, "TTL", ttl, longLease+101*time.Millisecond) // TTL_MARGIN, rounded up
		slot.Release()
		f.finish(l)
	}
}

// A mix runs random tasks on limiters, and checks that none passes a limit.
type mix struct {
	seed          uint64
	limit, perKey int
	costs         bool // tasks reserve and spend tokens
	all           gauge
	keys          [3]gauge
}

func (m *mix) run(t *testing.T, limiters []*atmost.Limiter, tasks int) {
	var callers sync.WaitGroup
	for i := range 4 * len(limiters) {
		random, l := rand.New(rand.NewPCG(m.seed, uint64(i))), limiters[i%len(limiters)]
		callers.Go(func() {
			for range tasks {
				if err := m.do(patient(t), l, random); err != nil {
					t.Errorf("seed %d: %v", m.seed, err)
					return
				}
			}
		})
	}
	callers.Wait()
	atMost(t, "slots in use", m.all.peak, m.limit)
	for k := 1; k < len(m.keys); k++ {
		atMost(t, "slots of one key", m.keys[k].peak, m.perKey)
	}
}

func (m *mix) do(ctx context.Context, l *atmost.Limiter, random *rand.Rand) error {
	k, weight, trait := random.IntN(len(m.keys)), 1+random.IntN(m.perKey), random.IntN(10)
	length := time.Duration(random.IntN(1000)) * time.Microsecond
	opts := []atmost.TaskOption{atmost.Key(strings.Repeat("k", k)), atmost.Weight(weight)}
	spent := random.IntN(12)
	if m.costs && spent%4 > 0 {
		opts = append(opts, tokens(random.IntN(10)))
	}
	var allowed error
	switch trait {
	case 0:
		opts, allowed = append(opts, atmost.NoWait()), atmost.ErrBusy
	case 1:
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, 3*length)
		defer cancel()
		allowed = context.DeadlineExceeded
	case 2:
		allowed = atmost.Throttled(nil, length)
	}
	count := func(sign int) { m.all.add(sign * weight); m.keys[k].add(sign * weight) }
	err := l.Do(ctx, func(ctx context.Context) error {
		if trait == 3 {
			_ = atmost.Yield(ctx, succeed)
		}
		count(1)
		time.Sleep(length)
		count(-1)
		if m.costs {
			atmost.Spent(ctx, budget, spent)
		}
		if trait == 2 {
			return allowed
		}
		return nil
	}, opts...)
	if errors.Is(err, allowed) {
		return nil
	}
	return err
}

func TestRandomMixesKeepTheLimitsAndLeaveNothing(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			f := newFleet(t, longLease)
			m := &mix{seed: seed, limit: 3 + 2*int(seed), perKey: 1 + int(seed)}
			opts := []atmost.Option{atmost.PerKey(m.perKey), atmost.Rate(20, 10*time.Millisecond)}[:1+seed%2]
			var limiters []*atmost.Limiter
			for range 4 {
				limiters = append(limiters, f.limiter(m.limit, slices.Clone(opts)...))
			}
			m.run(t, limiters, 60)
			f.awaitEmpty()
		})
	}
}

func TestRandomMixesWhileAStricterPerKeyLimitComesAndGoes(t *testing.T) {
	t.Parallel()
	for perKey, opts := range map[int][]atmost.Option{3: {atmost.PerKey(3)}, 5: nil} {
		t.Run(fmt.Sprint(perKey, " per key"), func(t *testing.T) {
			f := newFleet(t, longLease)
			m := &mix{seed: 1, limit: 5, perKey: perKey}
			strict := f.limiter(m.limit, atmost.PerKey(1))
			ctx, cancel := context.WithCancel(bg)
			var visits sync.WaitGroup
			visits.Go(func() {
				for strict.Do(ctx, succeed, atmost.Key("k")) == nil && strict.Wait(ctx) == nil {
					time.Sleep(2 * time.Millisecond)
				}
			})
			m.run(t, []*atmost.Limiter{f.limiter(m.limit, opts...), f.limiter(m.limit, opts...)}, 60)
			cancel()
			visits.Wait()
			f.awaitEmpty()
		})
	}
}

func TestAMemberHearsWhatOthersHold(t *testing.T) {
	f := newFleet(t, longLease)
	other := f.limiter(8)
	slot := hold(t, other, atmost.Weight(3))
	woken := make(chan struct{}, 16)
	m := f.backend().Join(backend.Limits{Limit: 8}, func() { woken <- struct{}{} })
	var id uint64
	elsewhere := func() int {
		id++
		m.Send(backend.Changes{Claims: []backend.Claim{{ID: id, Weight: 1}}})
		receive(t, "grant", woken)
		return m.Receive().Elsewhere
	}
	equal(t, "on joining", elsewhere(), 3)
	equal(t, "in a steady request", elsewhere(), 3)
	slot.Release()
	f.await(2, 0)
	equal(t, "once they have left", elsewhere(), 0)
	m.Send(backend.Changes{Releases: []uint64{1, 2, 3}})
	must(t, m.Flush(patient(t)))
}
