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
	Yielded int // tasks inside Yield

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
	HeldByRate            // a Rate, or the pace that Adaptive has found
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
	l.lock()
	defer l.unlock()
	return Stats{
		Limit: l.limit, Running: l.running, Waiting: l.waiting + l.swept, Delayed: min(l.delayed.len, l.waiting),
		Yielded: l.yielded, Held: l.holdOnNext(), Outage: l.outage, Totals: l.totals,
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
// by key. It holds up the limiter for a time in proportion to their number.
func (l *Limiter) Keys() []KeyStats {
	l.lock()
	keys := l.appendKey(nil, &l.unkeyed)
	for _, k := range l.lanes.m {
		keys = l.appendKey(keys, k)
	}
	l.unlock()
	slices.SortFunc(keys, func(a, b KeyStats) int { return cmp.Compare(a.Key, b.Key) })
	return keys
}

func (l *Limiter) appendKey(keys []KeyStats, k *lane) []KeyStats {
	if k.running+k.waiting == 0 {
		return keys
	}
	s := KeyStats{Key: k.key, Limit: l.limitOf(k), Running: k.running, Waiting: k.waiting}
	if k == &l.unkeyed {
		s.Waiting += l.waiting + l.swept - l.arrivals.len // in batches
	}
	switch t := k.tasks.first(); {
	case t != nil:
		s.Held = l.holdOnTask(t)
	case k.waiting > 0 && l.member != nil && k.used > k.running:
		s.Held = HeldByShared
	case k.waiting > 0:
		s.Held = HeldByDelay
	}
	if k.place.in == &l.held {
		s.Until = l.origin.Add(instant(k.place.order))
	}
	return append(keys, s)
}

// holdOnTask says why t is waiting.
func (l *Limiter) holdOnTask(t *task) Reason {
	switch {
	case t.state == delayed:
		return HeldByDelay
	case t.state == claiming:
		return HeldByShared
	case l.paused:
		return HeldByPause
	case t.lane.place.in != &l.ready:
		reason, _ := l.holdOn(t.lane, t.lane.tasks.first())
		return cmp.Or(reason, HeldByThrottle) // whose alarm is about to go off
	case l.rateDue != 0:
		return HeldByRate
	}
	return HeldByLimit
}

// holdOnNext says why the task that is nearest to starting does not.
func (l *Limiter) holdOnNext() Reason {
	switch {
	case l.waiting+l.door.len == 0:
		return NotHeld
	case l.paused:
		return HeldByPause
	case l.claiming > 0:
		return HeldByShared
	case l.ready.len > 0:
		return l.holdOnTask(l.ready.first().tasks.first())
	case l.held.len > 0:
		return l.holdOnTask(l.held.first().tasks.first())
	case l.waiting+l.door.len > l.delayed.len:
		return HeldByKey
	}
	return HeldByDelay
}
