package redislimit_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/atmost/atmost"
	"github.com/atmost/atmost/internal/redistest"
	"github.com/atmost/atmost/redislimit"
)

// These tests break processes and servers.

var busy = plan{Limit: 3, Callers: 6, Length: 20 * time.Millisecond}

func TestProcessesShareTheLimitAndLeaveNothing(t *testing.T) {
	f := newFleet(t, longLease)
	crew := f.spawnCrew(5, busy)
	crew.progress()
	must(t, f.Client.ScriptFlush(bg).Err())
	crew.progress()
	crew.stop()
	equal(t, "peak", crew.peakEver(), busy.Limit)
	f.finish()
}

func TestALeaseRenewsItself(t *testing.T) {
	f := newFleet(t, shortLease)
	holder := f.spawn(plan{Limit: 1, Callers: 1})
	holder.event(0)
	waiter := f.spawn(plan{Limit: 1, Callers: 1})
	time.Sleep(2 * shortLease)
	equal(t, "the holder's events", len(holder.seen()), 1)
	equal(t, "the waiter's events", len(waiter.seen()), 0)
	holder.stop()
	waiter.event(0)
}

// The goroutine that gets a reply goes on to call the limiter's observers.
func TestASlowObserverHoldsUpNoOtherTask(t *testing.T) {
	f := newFleet(t, shortLease)
	var stall atomic.Bool
	stalled := make(chan struct{})
	proxy := redistest.NewProxy(t, f.Server)
	l := f.limiterOn(&redis.Options{Addr: proxy.Addr}, 2, atmost.Observe(func(e atmost.Event) {
		if e.Kind == atmost.TaskStarted && stall.CompareAndSwap(true, false) {
			close(stalled)
			<-t.Context().Done()
		}
	}))
	slot := hold(t, l)
	stall.Store(true)
	ask(t, l)
	receive(t, "the observer hears of the second task", stalled)

	next := ask(t, f.limiter(2))
	time.Sleep(shortLease + shortLease/5)
	next.stillWaits()
	must(t, context.Cause(slot.Context()))

	proxy.Set(func(packet) redistest.Fate { return redistest.Drop })
	receive(t, "the task is cancelled", slot.Context().Done())
	is(t, context.Cause(slot.Context()), atmost.ErrLeaseLost)
}

func TestAKilledHoldersSlotsComeBackWithinALease(t *testing.T) {
	f := newFleet(t, shortLease)
	holder := f.spawn(plan{Limit: 2, Callers: 2})
	holder.event(1)
	waiter := f.spawn(plan{Limit: 2, Callers: 2})
	f.await(2, 2)
	holder.kill()
	killed := time.Now()
	atMost(t, "the wait", waiter.event(1).At.Sub(killed), shortLease+slack)
	equal(t, "processes", len(f.status().Processes), 1)

	waiter.kill()
	killed = time.Now()
	f.awaitEmpty()
	atMost(t, "the time until nothing is left", time.Since(killed), shortLease+slack)
}

func TestAKilledWaitersPlaceComesBackWithinALease(t *testing.T) {
	f := newFleet(t, shortLease)
	slot := hold(t, f.limiter(1))
	dead := f.spawn(plan{Limit: 1, Callers: 1})
	f.awaitListeners(1)
	next := f.spawn(plan{Limit: 1, Callers: 1})
	f.awaitListeners(2)
	dead.kill()
	killed := time.Now()
	slot.Release()
	atMost(t, "the wait", next.event(0).At.Sub(killed), shortLease+slack)
}

func TestAKilledWaiterDoesNotSoakUpEverySlot(t *testing.T) {
	f := newFleet(t, longLease)
	l := f.limiter(4)
	slots := []atmost.Slot{hold(t, l), hold(t, l), hold(t, l), hold(t, l)}
	dead := f.spawn(plan{Limit: 4, Callers: 4})
	f.await(4, 4)
	dead.kill()
	f.awaitListeners(0)
	slots[0].Release()
	f.await(4, 3)
	for _, slot := range slots[1:] {
		slot.Release()
	}
	f.await(1, 3)
	hold(t, f.limiter(4), atmost.Weight(3))
}

func TestNothingStartsWhileTheServerIsDown(t *testing.T) {
	f := newFleet(t, longLease)
	f.Kill()
	l := f.limiter(2)
	waiter := ask(t, l)
	eventually(t, "the outage shows", func() bool { return l.Stats().Outage != nil })
	contains(t, l.Stats().Outage, `limit "test"`, f.Addr)
	waiter.stillWaits()

	err := l.Do(patient(t), succeed, atmost.NoWait())
	is(t, err, atmost.ErrBusy)
	contains(t, err, f.Addr)
	hasty, cancel := context.WithTimeout(bg, 10*time.Millisecond)
	defer cancel()
	err = l.Do(hasty, succeed)
	is(t, err, context.DeadlineExceeded)
	contains(t, err, f.Addr)

	must(t, f.Run())
	waiter.get().Release()
	equal(t, "outage", l.Stats().Outage, nil)
	f.finish(l)
}

// stranded returns a limiter whose server died before its last release.
func (f *fleet) stranded() *atmost.Limiter {
	l := f.limiter(1)
	slot := hold(f.t, l)
	f.Kill()
	slot.Release()
	return l
}

func TestWaitDoesNotOutwaitAnOutage(t *testing.T) {
	l := newFleet(t, longLease).stranded()
	must(t, l.Wait(patient(t)))
	l.SetLimit(2)
	contains(t, l.Wait(patient(t)), `limit "test"`)
}

func TestAnIdleLimiterStopsTryingAndForgetsTheOutage(t *testing.T) {
	f := newFleet(t, shortLease)
	l := f.stranded()
	eventually(t, "the outage shows", func() bool { return l.Stats().Outage != nil })
	eventually(t, "it gives up", func() bool { return l.Stats().Outage == nil })
	must(t, f.Run())
	hold(t, l, atmost.NoWait())
}

func TestHoldersRegisterAgainAfterARestart(t *testing.T) {
	f := newFleet(t, 2*shortLease)
	holders := f.spawnCrew(2, plan{Limit: 2, Callers: 1})
	f.await(2, 0)
	waiter := f.spawn(plan{Limit: 2, Callers: 1})
	f.await(2, 1)
	f.Kill()
	must(t, f.Run())
	f.await(2, 1)
	time.Sleep(f.lease / 2)
	for _, holder := range holders {
		equal(t, "a holder's events", len(holder.seen()), 1)
	}
	equal(t, "the waiter's events", len(waiter.seen()), 0)
	holders[0].stop()
	waiter.event(0)
}

func TestAfterALossOfDataTheLimitIsPassedForLessThanALease(t *testing.T) {
	f := newFleet(t, 2*shortLease)
	old, proxy := f.proxied(2)
	first, second := hold(t, old), hold(t, old)
	proxy.Set(func(redistest.Packet) redistest.Fate { return redistest.Cut })
	eventually(t, "it is cut off", func() bool { return old.Stats().Outage != nil })
	must(t, f.Client.FlushAll(bg).Err())
	newcomer := hold(t, f.limiter(2))
	passed := time.Now()
	proxy.Set(nil)

	receive(t, "the task that does not fit is cancelled", second.Context().Done())
	atMost(t, "the time over the limit", time.Since(passed), f.lease)
	is(t, context.Cause(second.Context()), atmost.ErrLeaseLost)
	contains(t, context.Cause(second.Context()), "lost its data")
	f.await(3, 0) // it counts until it ends
	second.Release()
	f.await(2, 0)
	must(t, first.Context().Err())
	must(t, newcomer.Context().Err())
}

// A failover may bring back the data of a moment ago.
func TestWritesThatWereLostAreMadeAgain(t *testing.T) {
	f := newFleet(t, 2*shortLease)
	a, b := f.limiter(2), f.limiter(2)
	kept, gone := hold(t, a, atmost.Key("x")), hold(t, a, atmost.Key("y"))
	past := f.Client.Dump(bg, key).Val()
	gone.Release()
	f.await(1, 0)
	must(t, f.Client.RestoreReplace(bg, key, f.lease, past).Err())
	f.await(1, 0)

	gone = hold(t, a)
	waiter := ask(t, b)
	f.awaitListeners(1)
	past = f.Client.Dump(bg, key).Val()
	gone.Release()
	granted := waiter.get()
	must(t, f.Client.RestoreReplace(bg, key, f.lease, past).Err())
	granted.Release()
	must(t, kept.Context().Err())
	kept.Release()
	f.finish(a, b)
}

func TestWorkGoesOnAcrossARestart(t *testing.T) {
	f := newFleet(t, shortLease)
	crew := f.spawnCrew(3, busy)
	crew.progress()
	down := time.Now()
	f.Kill()
	must(t, f.Run())
	up := time.Now()
	time.Sleep(shortLease)
	crew.progress()
	crew.stop()
	equal(t, "peak", crew.peak(down, up.Add(shortLease)), busy.Limit)
	f.awaitEmpty()
}

func TestSentinelFailover(t *testing.T) {
	t.Parallel()
	sentinel, master, replica := redistest.StartSentinel(t)
	f := &fleet{replica, t, 2 * shortLease}
	p := busy
	p.Addrs, p.MasterName = []string{sentinel.Addr}, redistest.MasterName
	crew := f.spawnCrew(3, p)
	crew.progress()
	down := time.Now()
	master.Kill()
	eventually(t, "the replica is promoted", func() bool { return replica.Info("replication", "role") == "master" })
	up := time.Now()
	crew.progress()
	time.Sleep(time.Until(up.Add(f.lease)))
	crew.progress()
	crew.stop()
	equal(t, "peak", crew.peak(down, up.Add(f.lease)), busy.Limit)
	f.awaitEmpty()
}

func TestCluster(t *testing.T) {
	t.Parallel()
	nodes := redistest.StartCluster(t)
	f := &fleet{nodes[0], t, longLease}
	p := busy
	for _, node := range nodes {
		p.Addrs = append(p.Addrs, node.Addr)
	}
	for _, p.Name = range []string{"a", "b", "c", "}{"} { // the first three are on a node each
		crew := f.spawnCrew(2, p)
		crew.progress()
		crew.stop()
		equal(t, fmt.Sprintf("peak of %q", p.Name), crew.peakEver(), busy.Limit)
	}
	for i, node := range nodes {
		atLeast(t, fmt.Sprint("requests to node ", i), node.Scripts(), 10)
		equal(t, "keys left", node.Client.DBSize(bg).Val(), 0)
	}
	err := ask(t, atmost.New(1, atmost.Shared(redislimit.New(nodes[0].Client, "a")))).result()
	is(t, err, redislimit.ErrSetup)
	contains(t, err, "ClusterClient")
}

func contains(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("error = %v, want one with %q", err, part)
		}
	}
}
