package engine

import (
	"time"

	"github.com/atmost/atmost/internal/rule"
)

// Totals is atmost.Totals.
type Totals struct{ Started, Succeeded, Failed, Dropped, Refused int64 }

// Stats is atmost.Stats.
type Stats struct {
	Limit, Running, Waiting, Delayed, Yielded int
	Held                                      rule.Reason
	Outage                                    error
	Totals                                    Totals
}

func (e *Engine) Stats() Stats {
	st := e.look()
	defer e.unlock()
	b, c := &st.backlog, st.sched.Counts()
	held, delayed := st.sched.WhyAll(b.waiting + b.blocked.Len() + b.keyBlocked.Len())
	return Stats{
		Limit: c.Limit, Running: c.Running, Waiting: b.waiting + b.exempt, Delayed: min(delayed, b.waiting),
		Yielded: st.workers.away, Held: held, Outage: st.claims.outage, Totals: st.totals,
	}
}

// KeyStats is atmost.KeyStats.
type KeyStats struct {
	Key                     string
	Limit, Running, Waiting int
	Held                    rule.Reason
	Until                   time.Time
}

// Keys returns the keys in no order.
func (e *Engine) Keys() (keys []KeyStats) {
	st := e.look()
	defer e.unlock()
	blocked := map[string]int{}
	for r := range st.backlog.unaccepted {
		blocked[r.place.Key()]++
	}
	for k := range st.sched.Keys {
		s := KeyStats{Key: k.Name, Limit: k.Limit, Running: k.Running, Waiting: k.Waiting - blocked[k.Name], Held: k.Hold.Reason}
		if k.Hold.Until != 0 {
			s.Until = st.clock.origin.Add(k.Hold.Until)
		}
		if s.Running+s.Waiting > 0 {
			keys = append(keys, s)
		}
	}
	return keys
}
