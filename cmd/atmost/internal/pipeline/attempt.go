package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/atmost/atmost"
	"github.com/atmost/atmost/cmd/atmost/internal/record"
	"github.com/atmost/atmost/cmd/atmost/internal/results"
)

var (
	errSkipped    = atmost.Final(errors.New("the run is stopping"))
	errUnfinished = errors.New("atmost was stopped before the item's next step")
)

// mostSteps keeps the priority of a step below that of a probe.
const mostSteps = math.MaxInt16 - 1

var fieldBuffers = sync.Pool{New: func() any { return new(record.Fields) }}

// attempt is the limiter's task. It finishes e itself where it can, while it
// still has the slot: the loop over the stream hears of e only after the next
// item has started, which is too late for FailFast and for the order of -j 1.
func (p *pipeline[T]) attempt(ctx context.Context, e *entry[T]) (struct{}, error) {
	p.stop.enter()
	defer p.stop.leave()
	if !p.stopAwaiting(e) && p.stop.stopping() {
		return struct{}{}, errSkipped
	}
	e.discardResult()
	if !e.goesOn {
		e.attempts++
	}
	e.goesOn = false
	buffer := fieldBuffers.Get().(*record.Fields)
	a := Attempt[T]{Item: &e.Item, Fields: (*buffer)[:0], pipeline: p, entry: e}
	start := time.Now()
	o := p.work.Do(ctx, &a)
	e.result = &result{state: results.OK, took: e.took + time.Since(start), fields: fields{borrowed: a.Fields}, last: a.Last, output: o.Output}
	switch {
	case o.Next != "":
		p.advance(ctx, e, o)
	case o.Err == nil:
		p.recorder.finish(e)
	default:
		p.noteFailure(ctx, e, o)
	}
	if a.bulky {
		p.spare.bulky.Add(-1)
	}
	*buffer = a.Fields
	fieldBuffers.Put(buffer)
	switch {
	case o.Next != "" || o.Err == nil:
		return struct{}{}, nil
	case p.stop.stopping() || p.isLast(ctx, o.Err):
		p.giveUp(e, o.Err)
		return struct{}{}, atmost.Final(o.Err)
	}
	return struct{}{}, o.Err
}

// isLast reports whether an attempt that failed with err is to be the last. The
// limiter may grant a free retry when none is left, so that is for it to say,
// unless the answer is needed before the next item starts.
func (p *pipeline[T]) isLast(ctx context.Context, err error) bool {
	s := &p.settings
	urgent := s.FailFast || s.Jobs == 1
	return errors.Is(err, atmost.ErrFinal) || urgent && !errors.Is(err, atmost.ErrThrottled) && atmost.RetriesLeft(ctx) == 0
}

// advance readies e for the step that o names.
func (p *pipeline[T]) advance(ctx context.Context, e *entry[T], o Outcome) {
	e.Key, e.steps, e.took = o.Next, min(e.steps+1, mostSteps), 0
	if e.goesOn = o.Err == nil; e.goesOn {
		e.took = e.result.took
	}
	if o.Err != nil || o.Unknown || e.intentLogged {
		o.Err = cmp.Or(o.Err, errUnfinished)
		p.noteFailure(ctx, e, o)
	} else {
		e.discardResult()
	}
	if e.awaited = o.Unknown || p.stop.stopping(); e.awaited {
		p.stop.enter()
	}
}

// stopAwaiting reports whether a drain would have waited for e's step to start.
func (p *pipeline[T]) stopAwaiting(e *entry[T]) bool {
	awaited := e.awaited
	if e.awaited = false; awaited {
		p.stop.leave()
	}
	return awaited
}

// noteFailure puts o in e's result, and has that kept in case there is no retry.
func (p *pipeline[T]) noteFailure(ctx context.Context, e *entry[T], o Outcome) {
	res := e.result
	res.state, res.err, res.cause = results.Failed, o.Err, o.Cause
	if o.Unknown {
		res.state = results.Unknown
	}
	if res.cancelled = ctx.Err() != nil; res.cancelled {
		res.err, res.cause = context.Cause(ctx), ""
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		res.err = fmt.Errorf("timed out after %v (see --timeout)", p.settings.Timeout)
	}
	if o.Fatal {
		p.stop.abort(o.Err)
	}
	p.recorder.keepFailure(e)
}

// giveUp finishes an item that will get no further attempt, because of err.
func (p *pipeline[T]) giveUp(e *entry[T], err error) {
	if _, crashed := errors.AsType[*atmost.PanicError](err); crashed {
		p.stop.abort(err)
	}
	switch {
	case p.stop.stopping() && e.Err == nil:
		// What it has to record is its last attempt, if it had one.
	case e.result == nil:
		e.result = &result{state: results.Failed, err: err, took: e.took, fields: fields{borrowed: p.work.Untried}}
	case !e.result.cancelled:
		e.result.err = err // which may add why there is no retry
	}
	if e.result != nil && p.settings.FailFast {
		p.stop.drain(errFailFast)
	}
	p.recorder.finish(e)
}
