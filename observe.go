package atmost

import (
	"fmt"
	"time"
)

// An Event is a step in a task's life, as given to [Observe].
//
// Each attempt is queued, perhaps held, and then either started and finished,
// or dropped. A task that is refused, or gets its result from another through
// [Unique], has no events.
type Event struct {
	Kind    EventKind
	ID      uint64 // tells the limiter's tasks apart
	Key     string
	Attempt int           // from 1
	Held    Reason        // why, for TaskHeld
	Waited  time.Duration // from being queued until it started or was dropped
	Ran     time.Duration // for TaskFinished
	Err     error         // for TaskFinished and TaskDropped
}

// An EventKind says what happened to a task.
type EventKind uint8

const (
	TaskQueued   EventKind = iota + 1 // accepted, or queued again for a retry
	TaskHeld                          // left waiting when it was queued, or when its delay ended
	TaskStarted                       // given its slots
	TaskFinished                      // its function ended
	TaskDropped                       // ended while it waited
)

// String returns a lower-case word, such as "queued".
func (k EventKind) String() string {
	return nameOf(k, "", "queued", "held", "started", "finished", "dropped")
}

func nameOf[E ~uint8](e E, names ...string) string {
	if int(e) < len(names) {
		return names[e]
	}
	return fmt.Sprint(uint8(e))
}

// A report is what a task has to tell its observers and its OnDrop.
//
// The goroutine that gives a task its first undelivered event delivers them
// all, after it unlocks. That keeps each task's events in order and lets
// callbacks use the limiter, and a slow one holds up its caller instead of
// filling memory.
type report struct {
	id         uint64
	queuedAt   instant
	events     []Event
	delivering bool
	usual      [4]Event // room for the events of one attempt
}

func (l *Limiter) emit(t *task, kind EventKind, err error) {
	if l.observers != nil || kind == TaskDropped && t.onDrop != nil {
		l.record(t, Event{Kind: kind, Err: err})
	}
}

func (l *Limiter) emitHeld(t *task) {
	if l.observers != nil && t.accepted && t.isWaiting() {
		l.record(t, Event{Kind: TaskHeld, Held: l.holdOnTask(t)})
	}
}

func (l *Limiter) record(t *task, e Event) {
	if t.report == nil {
		t.report = new(report)
		t.events = t.usual[:0]
	}
	e.Key, e.Attempt = t.key, t.tries+1
	switch e.Kind {
	case TaskQueued:
		if t.id == 0 {
			l.lastID++
			t.id = l.lastID
		}
		t.queuedAt = l.now()
	case TaskFinished:
		e.Ran = l.now() - t.startedAt
		fallthrough
	case TaskStarted:
		e.Attempt, e.Waited = t.tries, t.startedAt-t.queuedAt
	case TaskDropped:
		e.Waited = l.now() - t.queuedAt
	}
	e.ID = t.id
	t.events = append(t.events, e)
	if !t.delivering {
		t.delivering = true
		l.chores++
		l.outbox = append(l.outbox, t)
	}
}

// deliver makes the callbacks of tasks. The lock is not held.
func (l *Limiter) deliver(tasks []*task) {
	defer func() {
		// If a caller recovered this panic, it could be left with a slot that it
		// knows nothing of.
		if recovered := recover(); recovered != nil {
			go panic(outcomeOfAbort(recovered).err)
			select {}
		}
	}()
	l.mu.Lock()
	for _, t := range tasks {
		for len(t.events) > 0 {
			events := t.events
			t.events = events[len(events):]
			l.mu.Unlock()
			for _, e := range events {
				l.announce(t, e)
			}
			l.mu.Lock()
		}
		if t.delivering = false; t.state == ended {
			l.recycleTask(t)
		}
		l.chores--
	}
	l.unlock()
}

func (l *Limiter) announce(t *task, e Event) {
	if e.ID != 0 { // a joiner has none
		for _, fn := range l.observers {
			fn(e)
		}
	}
	if e.Kind == TaskDropped && t.onDrop != nil {
		t.onDrop(e.Err)
	}
}
