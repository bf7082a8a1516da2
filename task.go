package atmost

import (
	"context"
	"sync"
)

// A job is a function for a worker to run, and the place its result goes.
type job interface {
	run(*taskContext) error
	// settle is called exactly once, whether or not the job ran. The limiter's
	// lock may be held.
	settle(error)
}

// A ticket is all that the limiter needs to know about most tasks. It is passed
// by value, so a plain function that finds a free slot allocates nothing.
type ticket struct {
	job    job // nil if the submitter runs the task itself
	ctx    context.Context
	group  *Group
	record *task // nil for a plain function, which has no options to honour
	depth  int   // how many Yields it is nested in
	index  int   // of its item, if job is a sweep
}

// settle hands the task's result to whoever waits for it.
func (tk *ticket) settle(o *outcome) {
	if tk.job != nil {
		tk.job.settle(o.err)
	}
	if tk.group != nil {
		tk.group.settle(o)
	}
}

// A task is the record of a ticket that has options or has to wait.
//
// A plain record, one without options, is only a place in line, and is let go
// when its job starts.
type task struct {
	ticket
	state    state
	terms    terms
	accepted bool // its producer is not waiting at the door
	resumes  bool // not a new task, but the way back from holder's Yield

	ahead batch

	place   place[task] // in lane.tasks, or in the limiter's delayed
	listing link[task]  // in arrivals, door, or a leader's joiners
	lane    *lane

	watch    *watch
	watching link[task]

	// answer wakes the goroutine that is blocked on this task: a producer with
	// nil once there is room, holder's owner with errStarted. Either gets the
	// error if the task ends first.
	answer chan error
	holder *holder // non-nil if the submitter runs the task itself

	spec
	due instant // not before; 0 if now
	*attempt
	joiners   list[task] // of a Unique leader
	*report              // nil until it has something to tell
	nextSpent *task
}

type state uint8

const (
	ended    state = iota // or not yet submitted
	delayed               // until place.order
	lined                 // in lane.tasks
	claiming              // admitted here, and waiting for the shared store
	started
	joined // to a Unique leader
)

func (t *task) isWaiting() bool { return t.state >= delayed && t.state <= claiming }

// records holds blank task records, which are large and full of pointers.
var records = sync.Pool{New: func() any { return new(task) }}

func newRecord(s *spec) *task {
	t := records.Get().(*task)
	t.spec, t.attempt = *s, &untried
	return t
}

// newTask returns the record for a task with opts, or nil if it needs none.
func (l *Limiter) newTask(c call, opts []TaskOption) (t *task, err error) {
	if len(opts) > 0 || l.tracked {
		t, err = recordWith(c, opts)
	}
	return t, err
}

func recordWith(c call, opts []TaskOption) (*task, error) {
	t := newRecord(&defaultSpec)
	return t, t.add(c, opts)
}

// plainTask returns a record for a plain ticket that has to wait.
func (l *Limiter) plainTask() *task {
	t := l.spareTask
	if t == nil {
		return newRecord(&defaultSpec)
	}
	l.spareTask = nil
	return t
}

// recycleTask lets go of a record that has ended. It stays readable until the
// lock is released, and nothing may refer to it after that.
func (l *Limiter) recycleTask(t *task) {
	if l.last == t {
		l.last = nil
	}
	if l.express == t {
		l.express = nil
	}
	switch {
	case t.report != nil && t.delivering: // deliver will
	case t.record == nil && t.ahead.back != nil: // for the room left in its chunk
		t.ticket, t.holder, t.accepted, t.ahead.sweep = ticket{}, nil, false, false
		l.spareTask = t
	default:
		t.nextSpent, l.spent = l.spent, t
	}
}

// blank returns a list of spent records to the pool.
func blank(t *task) {
	for t != nil {
		next := t.nextSpent
		if t.attempt != &untried {
			*t.attempt = attempt{}
			attempts.Put(t.attempt)
		}
		*t = task{}
		records.Put(t)
		t = next
	}
}
