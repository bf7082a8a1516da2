package pipeline

import (
	"cmp"
	"errors"
	"sync"
	"time"

	"github.com/atmost/atmost/cmd/atmost/internal/input"
	"github.com/atmost/atmost/cmd/atmost/internal/progress"
	"github.com/atmost/atmost/cmd/atmost/internal/results"
	"github.com/atmost/atmost/cmd/atmost/internal/spool"
)

// spoolMemory is small, because records wait just when the look-ahead is longest.
const spoolMemory = 2 << 20

// A recorder counts finished items, and writes their output and records in turn.
// A failure to write aborts the run.
type recorder[T any] struct {
	settings Settings
	work     Work[T]
	ordered  bool // items are written in the order of the list
	counts   *progress.Counts
	ahead    *lookAhead
	stop     *stopper
	spool    spool.Store

	// mu guards the rest. It is held while writing, so that a slow reader of the
	// output holds up the tasks, rather than their results filling memory.
	mu         sync.Mutex
	out        *outputs
	head, tail *entry[T] // if ordered, the items not yet emitted
	flushDue   bool
	closed     bool // nothing more may be written
}

func newRecorder[T any](s Settings, work Work[T], out *outputs, counts *progress.Counts, ahead *lookAhead, stop *stopper) *recorder[T] {
	return &recorder[T]{
		settings: s, work: work, out: out, counts: counts, ahead: ahead, stop: stop,
		spool: spool.Store{Memory: spoolMemory},
		// A results file gets records as they finish, and is sorted at the end.
		ordered: s.KeepOrder && (work.OwnsStdout || s.Results == ""),
	}
}

// resume looks e up in the results file, and reports whether it needs a turn. It
// makes a to the record that it finds.
func (r *recorder[T]) resume(e *entry[T], a results.Amendment) (todo, succeeded bool, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return false, false, nil
	}
	var state results.State
	var found Finding
	state, e.position = r.out.results.Find(e.key, e.Line)
	if state == results.OK && r.work.Audit != nil {
		found, err = r.work.Audit(&e.Item, Earlier{r.out.results, e.position, e.key})
	}
	if a.File = found.MovedTo; err == nil {
		e.position, err = r.out.results.Amend(e.position, a)
	}
	switch {
	case err != nil:
		return false, false, err
	case found.Lost != nil:
		r.counts.Fail(found.Lost.Error(), e.Line, false)
		return false, false, r.out.listFailed(e.Text, input.MarkWithheld)
	case state == results.OK && r.work.Replay != nil:
		e.replay = true
		return true, true, nil
	case state == results.OK && !found.Redo:
		r.counts.Earlier.Add(1)
		return false, true, nil
	case state == results.Unknown && !r.settings.ResendUnknown:
		r.counts.Fail("outcome unknown from an earlier run", e.Line, true)
		return false, false, r.out.listFailed(e.Text, input.MarkUnknown)
	}
	return true, false, nil
}

// consult calls fn with the results file, unless there is none to be read.
func (r *recorder[T]) consult(fn func(*results.File)) {
	if r.settings.Results == "" {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.closed {
		fn(r.out.results)
	}
}

// expect gives e its turn, and counts it in the look-ahead until it is emitted.
func (r *recorder[T]) expect(e *entry[T]) {
	r.ahead.add(len(e.Text))
	if !r.ordered {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.head == nil {
		r.head = e
	} else {
		r.tail.next = e
	}
	r.tail = e
}

var errKilled = errors.New("atmost was stopped while this was in flight")

func (r *recorder[T]) logIntent(e *entry[T]) error {
	if r.settings.Results == "" {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	e.intentLogged = true
	r.check(r.write(e, &result{state: results.Unknown, err: errKilled, fields: fields{borrowed: r.work.Untried}}))
	if r.closed {
		return errSkipped
	}
	return nil
}

// keepFailure makes e's result outlast its attempt.
func (r *recorder[T]) keepFailure(e *entry[T]) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if e.intentLogged { // a kill from here on must not leave it as unknown
		r.check(r.write(e, e.result))
	}
	if r.stop.aborted() && e.result.state != results.Unknown {
		e.discardResult() // it was cut short, so it counts as not done
		return
	}
	r.check(e.result.fields.moveTo(&r.spool))
}

// finish emits e, or keeps it until its turn.
func (r *recorder[T]) finish(e *entry[T]) {
	r.mu.Lock()
	defer r.mu.Unlock()
	e.finished = true
	e.transfer.End(e.result != nil && e.result.state == results.OK)
	if res := e.result; res != nil && res.state == results.OK {
		r.counts.OK.Add(1)
	} else if res != nil {
		r.counts.Fail(cmp.Or(res.cause, res.err.Error()), e.Line, res.state == results.Unknown)
	}
	if !r.ordered {
		r.emit(e)
		return
	}
	if e != r.head && e.result != nil {
		r.check(e.result.fields.moveTo(&r.spool))
	}
	for r.head != nil && r.head.finished {
		first := r.head
		r.head, first.next = first.next, nil
		r.emit(first)
	}
	r.giveTurn(r.head)
}

func (r *recorder[T]) onTurn(e *entry[T], fn func() error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if e.onTurn = fn; !r.ordered || e == r.head {
		r.giveTurn(e)
	}
}

func (r *recorder[T]) flush() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return
	}
	again, err := r.out.tick()
	if r.flushDue = again; again {
		time.AfterFunc(flushDelay, r.flush)
	}
	r.check(err)
}

func (r *recorder[T]) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	if r.out.results != nil && r.counts.AllRead.Load() {
		r.out.results.EndOfList()
	}
	began := r.counts.Read.Load() > 0 || r.counts.AllRead.Load()
	r.stop.fail(r.out.close(began, !r.stop.aborted() && !r.settings.DryRun, r.settings.KeepOrder && !r.ordered))
	r.counts.OK.Add(-r.out.unsaved)
}

// The methods below need the lock.

func (r *recorder[T]) giveTurn(e *entry[T]) {
	if e != nil && e.onTurn != nil && !r.closed {
		r.check(e.onTurn())
		e.onTurn = nil
	}
}

// emit prints e's output and then records it.
func (r *recorder[T]) emit(e *entry[T]) {
	defer r.ahead.remove(len(e.Text))
	defer e.discardCarried()
	defer e.discardResult()
	if e.replay && !r.closed {
		r.check(r.replay(e))
	}
	res := e.result
	if res == nil {
		return
	}
	if !r.closed && res.output != nil {
		r.check(res.output.Print())
	}
	r.check(r.write(e, res))
	if !r.closed && res.state != results.OK {
		mark := ""
		if res.state == results.Unknown && !r.settings.ResendUnknown {
			mark = input.MarkUnknown
		} else if e.Withheld {
			mark = input.MarkWithheld
		}
		r.check(r.out.listFailed(e.Text, mark))
	}
	if r.closed && res.state == results.OK {
		r.counts.OK.Add(-1) // the next run will do it again
	} else if res.state == results.OK && r.out.unflushed > 0 {
		r.out.unsaved++
	}
}

func (r *recorder[T]) replay(e *entry[T]) error {
	rec, err := r.out.results.Record(e.position)
	if err != nil {
		return err
	}
	switch o := r.work.Replay(&e.Item, rec); {
	case o.Fatal:
		return o.Err
	case o.Err != nil:
		r.counts.Fail(cmp.Or(o.Cause, o.Err.Error()), e.Line, false)
	default:
		r.counts.Earlier.Add(1)
	}
	return nil
}

// write writes res as the record of e.
func (r *recorder[T]) write(e *entry[T], res *result) (err error) {
	if r.closed || r.settings.DryRun || !r.out.wantsRecords() {
		return nil
	}
	rec := r.work.Describe(results.Head(r.out.buf[:0], e.Line, res.state), &e.Item)
	rec = rec.Int("attempts", int64(e.attempts)).Int("ms", res.took.Milliseconds())
	if res.state == results.Unknown {
		rec = rec.String("error", "outcome unknown: "+res.err.Error())
	} else if res.err != nil {
		rec = rec.String("error", res.err.Error())
	}
	if r.out.buf, err = res.fields.appendTo(rec); err != nil {
		return err
	}
	if res.state == results.OK && res.output != nil {
		if r.out.buf, err = res.output.Keep(r.out.buf); err != nil {
			return err
		}
	}
	// Only what is safe to do again may wait for a batch.
	if err = r.out.record(e.key, r.out.buf, res.last, &e.position, e.intentLogged || r.work.OwnsStdout); r.out.unflushed > 0 && !r.flushDue {
		r.flushDue = true
		time.AfterFunc(flushDelay, r.flush)
	}
	return err
}

// check aborts the run if output could not be written.
func (r *recorder[T]) check(err error) {
	if err != nil {
		r.closed = true
		r.stop.abort(err)
	}
}
