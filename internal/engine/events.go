package engine

import (
	"cmp"
	"context"
	"time"

	"github.com/atmost/atmost/internal/rule"
)

// Event is atmost.Event.
type Event struct {
	Kind     EventKind
	ID       uint64
	Key      string
	Attempt  int
	Held     rule.Reason
	Waited   time.Duration
	Ran      time.Duration
	Err      error
	Context  context.Context
	Priority int
}

// EventKind is atmost.EventKind.
type EventKind uint8

const (
	Queued EventKind = iota + 1
	Held
	Started
	Finished
	Dropped
)

// events holds what is to be told to observers and to OnDrop.
//
// The goroutine that gives a task its first undelivered event has them all
// delivered, after it unlocks. That keeps each task's events in order and lets
// callbacks use the limiter, and a slow one holds up its caller instead of
// filling memory.
type events struct {
	observers  []func(Event)
	outbox     []delivery // for unlock
	delivering int
	lastID     uint64
}

// A delivery is a task's journal, or else a call of its OnDrop.
type delivery struct {
	journal *journal
	onDrop  func(error)
	err     error
	group   *Group // that waits for onDrop, or nil
}

// A journal is the events of one task. It may outlive the record.
type journal struct {
	id                  uint64
	attempts            int
	queuedAt, startedAt rule.Time
	undelivered         []Event
	delivering          bool
	held                rule.Reason // the latest of this attempt
	usual               [4]Event    // room for the events of one attempt
}

// emit is inlined, so that an engine without observers makes no call.
func (st *state) emit(r *record, kind EventKind, err error) {
	if st.events.observers != nil {
		st.events.add(st, r, kind, err)
	}
}

func (es *events) add(st *state, r *record, kind EventKind, err error) {
	if r.rare.name.joined {
		return
	}
	x, now := r.own(), st.now()
	if x.journal == nil {
		x.journal = new(journal)
		x.journal.undelivered = x.journal.usual[:0]
	}
	j := x.journal
	ev := Event{Kind: kind, Attempt: j.attempts + 1, Err: err}
	switch kind {
	case Queued:
		j.queuedAt, j.held = cmp.Or(r.since, now), rule.NotHeld // its producer may have been blocked
		if j.id == 0 {
			es.lastID++
			j.id = es.lastID
		}
	case Held:
		j.held = st.sched.Why(&r.place).Reason
	case Started:
		j.attempts, j.startedAt, ev.Waited = ev.Attempt, now, now-j.queuedAt
	case Finished:
		ev.Attempt, ev.Waited, ev.Ran = j.attempts, j.startedAt-j.queuedAt, now-j.startedAt
	case Dropped:
		ev.Waited = now - j.queuedAt
	}
	ev.Held, ev.ID, ev.Key, ev.Context, ev.Priority = j.held, j.id, r.place.Key(), r.task.Ctx, r.place.Priority()
	j.undelivered = append(j.undelivered, ev)
	if !j.delivering {
		j.delivering = true
		es.delivering++
		es.outbox = append(es.outbox, delivery{journal: j})
	}
}

// drop has onDrop called before g, which may be nil, counts the task as settled.
func (es *events) drop(g *Group, onDrop func(error), err error) {
	if g != nil {
		g.unsettled++
	}
	es.delivering++
	es.outbox = append(es.outbox, delivery{onDrop: onDrop, err: err, group: g})
}

// A courier makes the callbacks of one outbox. It notes each as made beforehand,
// so that it can go on after one that did not return.
type courier struct {
	engine   *Engine
	outbox   []delivery
	taken    []Event // from the first delivery's journal
	observer int     // the next to hear of the first of those
}

// deliver has the callbacks made, and waits for that. The lock is not held.
//
// A callback may call runtime.Goexit. Unless the caller is ready for that, they
// get a goroutine of their own: it may be in the middle of taking a slot.
func (e *Engine) deliver(outbox []delivery, ready bool) {
	if ready {
		c := courier{engine: e, outbox: outbox}
		c.run(nil)
		return
	}
	ended := make(chan struct{})
	go (&courier{engine: e, outbox: outbox}).run(ended)
	<-ended
}

// run closes ended, which may be nil, once all callbacks have been made.
func (c *courier) run(ended chan<- struct{}) {
	defer func() {
		if recovered := recover(); recovered != nil {
			go panic(c.engine.errors.Aborted(recovered).Err) // where no caller can recover it
			select {}
		}
		if len(c.outbox) > 0 {
			rest := *c
			go rest.run(ended)
		} else if ended != nil {
			close(ended)
		}
	}()
	e := c.engine
	es := &e.state.events
	for len(c.outbox) > 0 {
		switch d := &c.outbox[0]; {
		case d.onDrop != nil:
			onDrop := d.onDrop
			d.onDrop = nil
			onDrop(d.err)
		case len(c.taken) > 0:
			observer, ev := es.observers[c.observer], c.taken[0]
			if c.observer++; c.observer == len(es.observers) {
				c.observer, c.taken = 0, c.taken[1:]
			}
			observer(ev)
		default:
			e.mu.Lock()
			if c.taken = d.take(); len(c.taken) == 0 {
				es.delivering--
				c.outbox = c.outbox[1:]
			}
			if e.state.idle() {
				e.state.rest()
			}
			e.mu.Unlock()
		}
	}
}

// take returns d's undelivered events. If there are none, d is done.
func (d *delivery) take() (events []Event) {
	if j := d.journal; j != nil {
		events, j.undelivered = j.undelivered, j.undelivered[len(j.undelivered):]
		j.delivering = len(events) > 0
	} else if d.group != nil {
		d.group.settle(&Outcome{})
	}
	return events
}
