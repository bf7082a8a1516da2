package engine

import (
	"runtime"

	"github.com/atmost/atmost/internal/queue"
)

// workers are the goroutines that run jobs. They exist only while there is work.
type workers struct {
	granted  queue.Ring[granted] // tasks that have started, and that no worker has picked up
	starting bool                // a worker is on its way
	away     int                 // tasks that have started and are without their slots
	offered  int                 // tasks that would give them up for a subtask, or have
	spare    *runner
}

type granted struct {
	task   Task
	record *record
}

// add queues a task for the next worker.
func (ws *workers) add(t *Task, r *record) {
	g := ws.granted.Add()
	g.task, g.record = *t, r
}

// pick gives w the oldest granted task.
func (ws *workers) pick(w *runner) {
	g := ws.granted.First()
	w.take(&g.task, g.record)
	ws.granted.Drop()
}

// lag reports whether plain tasks like t start faster than workers pick them up,
// so that t had better begin a batch.
func (ws *workers) lag(t *Task) bool {
	return ws.granted.Len() >= 16 && ws.granted.Last().record == nil && canCompare(t.Ctx) && alike(t, &ws.granted.Last().task)
}

// runner returns an unused runner for e.
func (ws *workers) runner(e *Engine) *runner {
	r := ws.spare
	if r == nil {
		return &runner{engine: e}
	}
	ws.spare = r.next
	return r
}

func (ws *workers) recycle(r *runner) {
	if r.contexts.binding != nil || r.record != nil || r.task.Ctx != nil {
		r.task, r.record, r.queued = Task{}, nil, nil
		r.contexts.drop()
	}
	r.next, ws.spare = ws.spare, r
}

// trim keeps one runner, without its channel.
func (ws *workers) trim() {
	if r := ws.spare; r != nil && (r.next != nil || r.wake != nil) {
		r.next, r.wake = nil, nil
	}
}

// hasWork reports whether a worker would find a task.
func (st *state) hasWork() bool {
	return st.workers.granted.Len() > 0 || st.fast.record != nil && st.sched.Free()
}

// work runs tasks until there are none.
func (e *Engine) work() {
	e.mu.Lock()
	if e.state.workers.starting = false; !e.state.hasWork() {
		e.unlockLast()
		return
	}
	w := e.state.workers.runner(e)
	running.With(w, w.serve)
}

// serve is the loop of a worker, which starts with the lock held. Ending one task
// and picking up the next take a single round of that.
func (w *runner) serve() {
	e := w.engine
	st := &e.state
	inTask, inCallback := false, false
	var c *cursor
	// One deferred call for each worker, not each task: a task that does not
	// return takes its worker with it, and unlock starts another.
	defer func() {
		if inTask {
			w.abort(recover())
		} else if inCallback { // another worker must run what this one had picked up
			e.lock().workers.add(&w.task, w.record)
			e.unlock()
		}
	}()
	for st.hasWork() {
		c = nil
		if st.workers.granted.Len() > 0 {
			st.workers.pick(w)
		} else if c = st.takeFast(w); c != nil {
			c.jobs.Pin(1)
		}
		if outbox := e.leaveQuietly(); outbox != nil {
			inCallback = c == nil
			e.deliver(outbox, inCallback)
			inCallback = false
		}
		inTask = true
		o := read(e.errors, w.execute(c))
		inTask = false
		w.stopTimeout()

		e.mu.Lock()
		if c != nil {
			c.jobs.Pin(-1)
		}
		// A slot that is freed on the fast path belongs to the batch at once, so
		// that must still be wanted.
		if r := st.fast.record; r == nil || o.Err != nil || w.record != nil && !w.record.plain || w.task.depth > 0 || r.task.Ctx.Err() != nil {
			st.catchUp()
		}
		st.finish(w, &o)
		if st.fast.record == nil {
			if t := st.sched.Batch(); t != nil && t.Owner.task.Ctx.Err() == nil {
				st.fast.record = t.Owner
			}
		}
		st.dispatch()
	}
	st.workers.recycle(w)
	e.unlockLast()
}

// GiveWay lets a worker that is on its way run first. A caller that is about to
// block may then find that it need not, which costs much less.
func (e *Engine) GiveWay() {
	e.mu.Lock()
	starting := e.state.workers.starting
	if e.mu.Unlock(); starting {
		runtime.Gosched()
	}
}
