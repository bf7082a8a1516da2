package engine

import (
	"cmp"
	"errors"
	"time"

	"github.com/atmost/atmost/internal/queue"
	"github.com/atmost/atmost/internal/rule"
)

// briefWaits are the waits that are likely to end soon. Watching a context costs
// several times what such a wait does, so that is put off: for a moment if the queue
// is moving fast, and for a time slice while a worker is on its way. Whoever gives a
// task its slots checks the context first, so it still never runs after that has ended.
type briefWaits struct {
	tasks queue.List[record] // oldest first, by their watching link

	fast  bool      // the latest round of waits began within a moment
	round rule.Time // when the present one began
	count int       // of its waits
	now   rule.Time // as last read; under two moments old while there are tasks
}

const (
	moment     = time.Millisecond
	roundWaits = 64
	timeSlice  = 10 * time.Millisecond // of the Go scheduler, for which a watch would wait like the worker
)

// errProlonged tells a blocked runner that its wait has not been brief.
var errProlonged = errors.New("prolonged")

// begin counts a wait, and returns about when it began.
func (b *briefWaits) begin(st *state) rule.Time {
	if b.count++; b.fast && b.tasks.Len() > 0 && b.count < roundWaits {
		return b.now
	}
	b.now = st.now()
	if took := b.now - b.round; took >= moment || b.count >= roundWaits {
		// A clock that stands still says nothing of the speed.
		b.fast, b.round, b.count = 0 < took && took < moment, b.now, 0
	}
	return b.now
}

// endsAt returns when the oldest wait is brief no more, or 0.
func (b *briefWaits) endsAt() rule.Time {
	if r := b.tasks.First(); r != nil {
		return r.since + moment
	}
	return 0
}

// workerDue reports whether a worker is sure to take the lock before it runs a task.
func (st *state) workerDue() bool { return st.workers.starting || st.hasWork() }

// review prolongs the waits that are brief no more, and reports whether there were
// any. Only a fast queue has an alarm for that, and workers may keep coming for good.
func (b *briefWaits) review(st *state) bool {
	n := b.tasks.Len()
	switch {
	case b.fast:
	case st.workerDue():
		b.prolong(st, st.now()-timeSlice)
	default:
		b.prolong(st, rule.Never)
	}
	return b.tasks.Len() < n
}

// add is for every task that has been left waiting. Unless the wait may be brief,
// its context is watched at once.
func (b *briefWaits) add(st *state, r *record) {
	now := b.begin(st)
	if r.since = cmp.Or(r.since, now); r.watching.Listed() {
		return
	}
	// A blocked runner that may be in a task must lend its slots at once.
	if now-r.since < moment && (r.runner == nil && (b.fast || st.workerDue()) || b.fast && st.inspections.mayPutOff()) {
		b.tasks.Push(&r.watching, r)
	} else {
		st.watches.add(r)
	}
}

// remove undoes add.
func (b *briefWaits) remove(st *state, r *record) {
	if r.isBrief() {
		b.tasks.Remove(&r.watching)
	} else {
		st.watches.remove(r)
	}
}

func (r *record) isBrief() bool { return r.watch == nil && r.watching.Listed() }

// prolong has the contexts watched of all brief waits that began by the given time.
func (b *briefWaits) prolong(st *state, began rule.Time) {
	for r := b.tasks.First(); r != nil && r.since <= began; r = b.tasks.First() {
		b.tasks.Remove(&r.watching)
		switch {
		case r.task.Ctx.Err() != nil:
			st.catchUp()
			st.cancelled(r)
		case r.runner == nil:
			st.watches.add(r)
		case len(r.wake) == 0:
			r.wake <- errProlonged
		}
	}
}
