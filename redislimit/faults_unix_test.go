//go:build unix

package redislimit_test

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/atmost/atmost"
)

func TestAHolderStoppedPastItsLeaseDoesNotGetItBack(t *testing.T) {
	f := newFleet(t, shortLease)
	sleeper := f.spawn(plan{Limit: 1, Callers: 1})
	sleeper.event(0)
	next := f.spawn(plan{Limit: 1, Callers: 1})
	f.await(1, 1)
	must(t, sleeper.Process.Signal(syscall.SIGSTOP))
	next.event(0)
	must(t, sleeper.Process.Signal(syscall.SIGCONT))
	woken := time.Now()

	end := sleeper.event(1)
	atMost(t, "the time until it is cancelled", end.At.Sub(woken), slack)
	if !strings.Contains(end.Cause, atmost.ErrLeaseLost.Error()) {
		t.Errorf("cause = %q", end.Cause)
	}
	f.await(1, 1)
	equal(t, "its events while the other holds the slot", len(sleeper.seen()), 2)
	next.stop()
	sleeper.event(2)
}

func TestAGrantThatWaitedInASocketPastTheLeaseStartsNothing(t *testing.T) {
	f := newFleet(t, shortLease)
	l := f.limiter(1)
	slot := hold(t, l)
	sleeper := f.spawn(plan{Limit: 1, Callers: 1})
	f.awaitListeners(1)
	must(t, sleeper.Process.Signal(syscall.SIGSTOP))
	time.Sleep(100 * time.Millisecond) // for the signal to take effect
	slot.Release()
	slot = hold(t, l)
	must(t, sleeper.Process.Signal(syscall.SIGCONT))
	f.await(1, 1)
	equal(t, "its events", len(sleeper.seen()), 0)
	slot.Release()
	sleeper.event(0)
}
