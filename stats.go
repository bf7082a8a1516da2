package atmost

import (
	"cmp"
	"slices"
	"time"
)

// Stats is a limiter's state at one moment.
type Stats struct {
	Limit   int
	Running int // tasks that hold slots
	Waiting int // accepted tasks that have not started
	Delayed int // of those, the ones that are not yet due
	Yielded int // tasks that are without their slots, in Yield or waiting for subtasks

	Held   Reason // why the next task is not starting
	Outage error  // why the store of a Shared limiter cannot be reached

	Totals
}

// Totals are counts since the limiter was made. Each retry is a new attempt.
type Totals struct {
	Started   int64 // attempts
	Succeeded int64 // attempts that returned nil
	Failed    int64 // attempts that did not
	Dropped   int64 // tasks that were accepted, and ended while they waited
	Refused   int64 // tasks that were not accepted
}

// A Reason says why a task is not starting.
type Reason uint8

const (
	NotHeld        Reason = iota
	HeldByLimit           // too few slots are free
	HeldByKey             // its key has all the slots that it may have
	HeldByRate            // a Rate or Budget, or the pace that Adaptive has found
	HeldByPause           // Pause was called
	HeldByDelay           // Delay, Debounce or the backoff before a retry
	HeldByThrottle        // a task of its key returned Throttled
	HeldByShared          // the store of a Shared limiter has not granted it
)

// String returns a lower-case word, such as "limit", or "" for NotHeld.
func (r Reason) String() string {
	return nameOf(r, "", "limit", "key", "rate", "pause", "delay", "throttle", "shared")
}

// MarshalText returns the same word as String, for JSON and logs.
func (r Reason) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// Stats returns the limiter's state, in constant time.
func (l *Limiter) Stats() Stats {
	s := l.engine.Stats()
	return Stats{
		Limit: s.Limit, Running: s.Running, Waiting: s.Waiting, Delayed: s.Delayed, Yielded: s.Yielded,
		Held: Reason(s.Held), Outage: s.Outage, Totals: Totals(s.Totals),
	}
}

// KeyStats is the state of one [Key] at one moment.
type KeyStats struct {
	Key     string // empty for the tasks without a key
	Limit   int    // the slots it may use at present
	Running int
	Waiting int
	Held    Reason    // why its next task is not starting
	Until   time.Time // when that ends, if time alone will end it
}

// Keys returns the state of each key that has a running or waiting task, sorted
// by key. It holds up the limiter for a time in proportion to their number and
// that of the delayed tasks.
func (l *Limiter) Keys() []KeyStats {
	var keys []KeyStats
	for _, k := range l.engine.Keys() {
		keys = append(keys, KeyStats{Key: k.Key, Limit: k.Limit, Running: k.Running, Waiting: k.Waiting, Held: Reason(k.Held), Until: k.Until})
	}
	slices.SortFunc(keys, func(a, b KeyStats) int { return cmp.Compare(a.Key, b.Key) })
	return keys
}
