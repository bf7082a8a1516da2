package atmost

import (
	"context"
	"time"
)

// A Limiter runs at most a set number of tasks at once, queues the rest, and
// starts the next the moment one ends. It is safe for concurrent use.
//
// Most programs want [Map] for a slice, [Stream] for a sequence, a [Group] for
// a set of tasks to wait for, or [Limiter.Do] around a call they already make.
//
// An idle Limiter has no goroutine and no timer, and needs no closing.
type Limiter struct {
	// mu guards the limiter and all that belongs to it: lanes, tasks and
	// groups. It is taken with lock and released with unlock.
	mu mutex

	// What every task touches shares the lock's cache line.
	limit        int
	used         int // slots taken; above limit only after it was lowered
	running      int // tasks that have slots, whether or not a worker has got to them
	waiting      int // accepted tasks that have not started, but for swept
	spareHolders *holder
	totals       Totals
	unkeyed      lane

	swept   int // waiting items of Maps that take no room in the queue
	yielded int // tasks inside Yield
	chores  int // other things that Wait must outlast

	paused, closed bool
	gated          bool // a task must go through the queue even if a slot is free
	untidy         bool // tidy has something to do
	brisk          bool // the express's jobs were, when last timed
	starting       bool // a worker is on its way

	ready    line[lane] // lanes whose first task waits only for the limiter
	arrivals list[task] // accepted waiting tasks, oldest first
	door     list[task] // tasks in line whose producers wait for room
	order    int64      // of the latest task to get in line
	turn     int64      // of the latest lane to become ready
	last     *task      // the latest task to get in line, if plain jobs may follow it

	granted   ring[ticket] // started tasks that no worker has picked up
	worker    func()       // l.work, made once so that starting it allocates nothing
	express   *task
	window    *window // on the express
	spareTask *task
	spent     *task // records for unlock to recycle

	lanes   index[string, *lane]
	dormant list[lane] // idle lanes that feedback remembers, least recently used first

	origin  time.Time  // of instants
	delayed line[task] // by due time
	held    line[lane] // by the time their hold ends
	rateDue instant    // when the rates allow the next start, if that is all it waits for
	alarm   alarm

	watches     index[<-chan struct{}, *watch]
	spareWatch  *watch
	lastWatched <-chan struct{} // only ever compared

	leaders   index[string, *task] // by Unique name
	joined    int                  // tasks that have joined a leader
	debounced index[string, *task]

	outbox []*task       // with callbacks for unlock to make
	idled  chan struct{} // closed when the limiter is next idle
	raised chan struct{} // closed when the limit is next raised
	lastID uint64

	// Fixed by New.
	maxWaiting int
	overflow   Overflow
	perKey     int
	rates      []rate
	observers  []func(Event)
	tracked    bool // an option needs a task record even for a plain function
	feedback
	sharing
}

// New returns a limiter that runs at most n tasks at once.
// It panics if n is less than 1.
func New(n int, opts ...Option) *Limiter {
	mustBeAtLeast(1, n, "New: the limit")
	l := &Limiter{limit: n, maxWaiting: defaultMaxWaiting}
	l.worker = l.work
	for _, o := range opts {
		if o.apply != nil {
			o.apply(l)
		}
	}
	l.tracked = l.tracked || len(l.observers) > 0
	l.join()
	l.regate()
	return l
}

// regate must follow every change to what may hold a task back.
func (l *Limiter) regate() {
	l.gated = l.tracked || len(l.rates) > 0 || l.paused
}

// unlock releases the lock, and then does what must not be done under it.
func (l *Limiter) unlock() {
	if l.member != nil {
		l.sendChanges()
	}
	if l.untidy && l.idle() {
		l.tidy()
	}
	// One worker starts at a time, and starts the next if work remains. A
	// goroutine per free slot would mostly find that short tasks were gone.
	start := !l.starting && l.hasWork()
	if start {
		l.starting = true
	}
	outbox, spent := l.outbox, l.spent
	if outbox != nil || spent != nil {
		l.outbox, l.spent = nil, nil
	}
	l.mu.Unlock()
	if start {
		go l.worker()
	}
	blank(spent)
	if outbox != nil {
		l.deliver(outbox)
	}
}

// hasWork reports whether a worker would find a task.
func (l *Limiter) hasWork() bool {
	return l.granted.len > 0 || l.express != nil && l.used < l.limit
}

func (l *Limiter) idle() bool {
	return l.running+l.waiting+l.yielded+l.door.len+l.chores == 0
}

// tidy lets go of what an idle limiter kept for speed, and wakes Wait.
func (l *Limiter) tidy() {
	l.untidy = false
	l.stopSpareWatch()
	l.alarm.stop()
	l.raised = nil
	if h := l.spareHolders; h != nil {
		// A channel must not pass from one synctest bubble to another.
		h.next, h.answer = nil, nil
	}
	if l.idled != nil {
		close(l.idled)
		l.idled = nil
	}
}

// SetLimit changes the limit. Raising it starts waiting tasks at once. Lowering
// it interrupts nothing: no task starts until enough have ended, and waiting
// tasks that no longer fit end with [ErrTooHeavy]. It panics if n is less than 1.
func (l *Limiter) SetLimit(n int) {
	mustBeAtLeast(1, n, "SetLimit: the limit")
	l.lock()
	defer l.unlock()
	l.shareLimit(n)
	l.setLimit(n)
}

func (l *Limiter) setLimit(n int) {
	lowered := n < l.limit
	l.limit = n
	if lowered {
		l.dropWhere(l.tooHeavy)
	} else if l.raised != nil {
		close(l.raised)
		l.raised = nil
	}
	l.admit()
}

// watchLimit returns the limit, and a channel that is closed if it is raised
// before the limiter is next idle.
func (l *Limiter) watchLimit() (int, <-chan struct{}) {
	l.mu.Lock() // neither depends on the express
	defer l.unlock()
	if l.raised == nil && !l.idle() {
		l.raised, l.untidy = make(chan struct{}), true
	}
	return l.limit, l.raised
}

// Pause stops tasks from starting until [Limiter.Resume]. Running tasks go on,
// and new ones are queued.
func (l *Limiter) Pause() { l.setPaused(true) }

// Resume undoes [Limiter.Pause].
func (l *Limiter) Resume() { l.setPaused(false) }

func (l *Limiter) setPaused(paused bool) {
	l.lock()
	defer l.unlock()
	l.paused = paused
	l.regate()
	if paused {
		l.withdrawClaims()
	}
	l.admit()
}

// Clear ends every waiting task with [ErrCleared], and returns how many there
// were. Running tasks go on, and blocked producers get the room.
func (l *Limiter) Clear() int {
	l.lock()
	defer l.unlock()
	n := l.waiting + l.swept
	for t := range l.arrivals.all {
		l.drop(t, ErrCleared)
	}
	l.admit()
	return n
}

// Wait blocks until no task is running or waiting, or until ctx ends.
// The limiter stays usable.
//
// A task cannot wait for its own limiter to be idle, and gets an error if it
// tries. To wait for subtasks it uses a [Group] inside [Yield].
func (l *Limiter) Wait(ctx context.Context) error {
	if ctx == nil {
		return errNilContext
	}
	if l.parentOf(ctx).live() {
		return misuse("a task cannot wait for its own limiter to be idle; use a Group inside Yield")
	}
	l.lock()
	var idled chan struct{}
	if !l.idle() {
		if l.idled == nil {
			l.idled, l.untidy = make(chan struct{}), true
		}
		idled = l.idled
	}
	l.unlock()
	if idled != nil {
		select {
		case <-idled:
		case <-ctx.Done():
			return cancellation(ctx)
		}
	}
	return l.flush(ctx)
}

// Shutdown refuses new work from outside with [ErrClosed], that of blocked
// producers too, and then waits like [Limiter.Wait]. Accepted tasks still run,
// retry and submit tasks of their own. If ctx ends first they go on; cancel
// their contexts or call [Limiter.Clear] to be rid of them.
func (l *Limiter) Shutdown(ctx context.Context) error {
	l.lock()
	l.closed = true
	for t := range l.door.all {
		if t.terms&promised == 0 {
			l.withdraw(t, ErrClosed)
		}
	}
	l.admit()
	l.unlock()
	return l.Wait(ctx)
}
