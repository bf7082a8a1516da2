package engine

import (
	"context"
	"slices"
	"time"

	"github.com/atmost/atmost/internal/batch"
	"github.com/atmost/atmost/internal/queue"
	"github.com/atmost/atmost/internal/rule"
	"github.com/atmost/atmost/internal/sched"
)

// A Job is a function for a worker to run, and the place its result goes.
type Job interface {
	Run(*Context) error
	// Settle is called exactly once, whether or not the job ran. The engine's
	// lock may be held.
	Settle(error)
}

// A Task is all that the engine needs to know about a job without options. It is
// passed by value, so one that finds a free slot allocates nothing.
type Task struct {
	Job   Job // nil if the submitter runs the task itself
	Ctx   context.Context
	Group *Group
	// Index, if above 0, makes the task stand for one more with each lower index.
	// Those take no room in the queue. It needs a Group, and no options.
	Index   int
	Flags   Flags
	depth   int16         // see sched.Nesting
	timeout time.Duration // of each attempt, or 0
}

// Flags say how a task was submitted.
type Flags uint8

const (
	Detached     Flags = 1 << iota // nobody waits for it, so it outlives its parent's attempt
	PastShutdown                   // it is part of work that was accepted
	Blocking                       // it waits for room under every Overflow
	Member                         // its context is the Scope of a Group or Stream that waits for it
	Awaitable                      // it may be waited for by its Job, which is comparable
	Optional                       // being refused with ErrBusy is no failure of its Group
	Alternating                    // it follows the last such Member of its key; see sched.Task.Follow
	pastCap                        // it passes a full queue under Block

	fromInside = PastShutdown | pastCap // a task's own submission
)

// settle hands the task's result to whoever waits for it.
func (t *Task) settle(o *Outcome) {
	if t.Job != nil {
		t.Job.Settle(o.Err)
	}
	if t.Group != nil {
		t.Group.settle(o)
	}
}

// Options are the sum of a task's options.
type Options struct {
	Ordering
	Weight  int
	Timeout time.Duration
	MaxWait time.Duration // 0 for no bound
	NoWait  bool
	Retry   Retry
	Costs   Costs
	OnDrop  func(error)
}

// onlyForWaiting reports whether a task that starts at once could do without o.
func (o *Options) onlyForWaiting() bool { return o.Timeout == 0 && o.likeOthers() }

// onlyForRunning reports whether o has at most a Timeout, which a plain task may have.
func (o *Options) onlyForRunning() bool {
	return o.likeOthers() && !o.NoWait && o.MaxWait == 0 && o.OnDrop == nil
}

// likeOthers reports whether the scheduler treats a task with o as it does a plain one.
func (o *Options) likeOthers() bool {
	return len(o.Key)+len(o.Unique)+len(o.Debounce)+len(o.Costs.first.name) == 0 && o.Priority == 0 && o.Delay == 0 && o.Weight == 1 && o.Retry == Defaults.Retry
}

// Costs are what a task reserves of each budget. A copy may be changed by itself.
type Costs struct {
	first  cost // most have no other, and so allocate nothing
	others []cost
}

type cost struct {
	name  string
	units int
}

// Set replaces the cost of that name.
func (cs *Costs) Set(name string, units int) {
	if cs.first.name == "" || cs.first.name == name {
		cs.first = cost{name, units}
		return
	}
	cs.others = append(slices.DeleteFunc(slices.Clone(cs.others), func(c cost) bool { return c.name == name }), cost{name, units})
}

// Ordering holds the options that can make a task start out of turn.
type Ordering struct {
	Key, Unique, Debounce string
	Priority              int
	Delay                 time.Duration
}

// Retry holds the options for further attempts.
type Retry struct {
	Retries int
	Backoff rule.Backoff
}

// Defaults are the options of a task that was given none.
var Defaults = Options{Weight: 1, Retry: Retry{Backoff: rule.Backoff{First: 100 * time.Millisecond, Longest: 30 * time.Second}}}

// A record is the state of a task that has options or has to wait.
type record struct {
	task  Task
	place sched.Task[record]
	since rule.Time         // when it was last left waiting
	ahead *batch.Queue[Job] // the jobs ahead of its own, unless they are indexes

	listing  queue.Link[record] // in the backlog, among a leader's joiners, or spent
	watch    *watch
	watching queue.Link[record]

	// wake is signalled for the goroutine that is blocked on the task, if any:
	// with nil once a producer has room, a runner its slots or a joiner its
	// success, and otherwise with the error that ended the task.
	wake   chan<- error
	runner *runner // non-nil if the submitter runs the task itself

	plain     bool // it has no options
	noWait    bool
	unclaimed bool // it is to resume without the shared store
	indexed   bool // in waits.byJob
	accepted  bool // its producer is not blocked
	rare      *rare
}

// rare is the part of a record that most tasks never need.
type rare struct {
	retry     Retry
	lastErr   error
	name      name
	interrupt interrupt
	expiry    queue.Entry[record] // of its MaxWait
	rights    *rights             // that it has from the tasks above it, if they hold keys
	claim     uint64              // its ID, or 0
	onDrop    func(error)
	seat      *seat
	journal   *journal
}

// common is the rare part of all records that need none. It is only ever read.
var common = rare{retry: Defaults.Retry}

// own must come before anything is written to r's rare part.
func (r *record) own() *rare {
	if r.rare == &common {
		r.rare = &rare{retry: common.retry}
	}
	return r.rare
}

// newRecord returns the record of t. o may be nil for none.
func newRecord(st *state, t *Task, o *Options) *record {
	st.equip()
	r := st.kit.records.Get()
	if r.task = *t; r.rare == nil {
		r.rare = &common
	}
	if o == nil {
		r.plain = true
		r.place.Init(r, 1, 0, t.depth)
		return r
	}
	r.noWait = o.NoWait
	r.place.Init(r, o.Weight, o.Priority, t.depth)
	if first := &o.Costs.first; first.name != "" {
		r.place.AddCost(first.name, first.units)
		for _, c := range o.Costs.others {
			r.place.AddCost(c.name, c.units)
		}
	}
	if o.Retry != common.retry || o.OnDrop != nil || o.Unique != "" || o.Debounce != "" {
		x := r.own()
		x.retry, x.onDrop = o.Retry, o.OnDrop
		x.name.set(&o.Ordering)
	}
	return r
}

// clear makes r as good as new. It keeps its rare part, which the next task may need too.
func (r *record) clear() {
	x, leftovers := r.rare, r.place.Leftovers()
	*r = record{}
	r.place.Reuse(leftovers)
	if r.rare = x; x != &common {
		*x = rare{}
		x.retry = common.retry
	}
}

// tell wakes the goroutine that is blocked on r, if there is one.
func (r *record) tell(err error) {
	if r.wake != nil {
		if w := r.runner; w != nil {
			w.queued = nil
		}
		r.wake <- err
		r.wake = nil
	}
}

// scope returns that of the Group or Stream that waits for t, or nil.
func (t *Task) scope() *Scope {
	if t.Flags&Member == 0 {
		return nil
	}
	return t.Ctx.(*Scope)
}
