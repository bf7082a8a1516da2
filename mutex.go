package atmost

import (
	"sync"
	"sync/atomic"
)

// A mutex is a sync.Mutex that backs off before it sleeps.
//
// The limiter's lock is held for nanoseconds, but its data takes far longer to
// move between cores. A contender that stays away for a moment lets the holder
// get through many rounds with a warm cache, and spares both a trip through the
// scheduler.
type mutex struct {
	sync.Mutex
	sleepers atomic.Int32
}

// Behind a crowd of sleepers, backing off would only keep them from running.
const crowd = 32

func (m *mutex) Lock() {
	if !m.TryLock() {
		m.lockSlowly()
	}
}

func (m *mutex) lockSlowly() {
	if m.sleepers.Load() < crowd {
		for n := 2000; n <= 16000; n *= 2 { // some 10 µs in all
			spin(n)
			for range 16 {
				if m.TryLock() {
					return
				}
			}
		}
	}
	m.sleepers.Add(1)
	m.Mutex.Lock()
	m.sleepers.Add(-1)
}

//go:noinline
func spin(n int) {
	for range n {
	}
}
