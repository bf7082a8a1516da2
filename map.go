package atmost

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/atmost/atmost/internal/engine"
)

// Map calls fn on every item, as many at once as l allows, and returns the
// results in the order of the items.
//
// It stops at the first failure, as a [Group] does: it cancels the running
// calls, waits for them, and returns that error and no results. To carry on
// past failures, use [KeepGoing] or [Stream].
//
// The first item waits its turn, and the rest alternate with tasks that come
// later. So a long Map holds nobody up, and gets its share beside many callers.
// Once the first is accepted, the rest wait for room in the queue, and pass
// [Limiter.Shutdown].
func Map[In, Out any](ctx context.Context, l *Limiter, in []In, fn func(context.Context, In) (Out, error), opts ...MapOption) ([]Out, error) {
	if fn == nil {
		return nil, nilFunction("Map")
	}
	return runMap(ctx, l, callMap, in, fn, opts)
}

// Each is [Map] for a function that has no result.
func Each[In any](ctx context.Context, l *Limiter, in []In, fn func(context.Context, In) error, opts ...MapOption) error {
	if fn == nil {
		return nilFunction("Each")
	}
	_, err := runMap(ctx, l, callEach, in, func(ctx context.Context, item In) (struct{}, error) { return struct{}{}, fn(ctx, item) }, opts)
	return err
}

func runMap[In, Out any](ctx context.Context, l *Limiter, c call, in []In, fn func(context.Context, In) (Out, error), opts []MapOption) ([]Out, error) {
	r, keepGoing := recipe[In]{call: c, common: engine.Defaults, plain: true}, false
	if len(opts) > 0 {
		var all itemOptions
		for _, o := range opts {
			o.addTo(&all)
		}
		var err error
		if r, err = newRecipe[In](c, &all); err != nil {
			return nil, err
		}
		keepGoing = all.keepGoing
	}
	out := make([]Out, len(in))
	if len(in) == 0 {
		return out, nil
	}
	m, policy := &mapping[In, Out]{in: in, out: out, fn: fn}, engine.OnAnyError
	if keepGoing {
		m.failures, policy = new(failures), engine.Never
	}
	m.group.Init(ctx, &l.engine, policy)
	w := m.group.Waiter(false)
	if r.plain && !keepGoing && !l.engine.Tracked() {
		_ = m.group.Submit(&engine.Task{Job: m, Index: len(in) - 1}, nil, nil) // Wait reports it
	} else {
		r.plain = false
		m.feed(l, &r, &w)
	}
	if err := m.group.Wait(&w); err != nil {
		return nil, err
	}
	return out, m.failures.join()
}

// A mapping is one call of Map. Without options it is also the one job that is
// run for each index.
type mapping[In, Out any] struct {
	in       []In
	out      []Out
	fn       func(context.Context, In) (Out, error)
	group    engine.Group
	failures *failures // nil without KeepGoing
}

func (m *mapping[In, Out]) Run(ctx *engine.Context) (err error) {
	i := ctx.Index()
	m.out[i], err = m.fn(ctx, m.in[i])
	return err
}

func (*mapping[In, Out]) Settle(error) {}

// probeRoom is how many items Map queues under Adaptive, so that it can probe past a run of bad ones.
const probeRoom = 1024

// feed submits a task for each item, until the group is cancelled.
func (m *mapping[In, Out]) feed(l *Limiter, r *recipe[In], w *engine.Waiter) {
	w.Begin()            // it waits for its items to start, too
	l.engine.KeepBusy(1) // it is not idle between two items
	fed := false
	defer func() {
		l.engine.KeepBusy(-1)
		if !fed { // PerItem panicked
			m.group.Cancel()
			_ = m.group.Wait(w)
		}
	}()
	// Items that start in turn leave room in the queue for other callers. The others
	// must be in it for their options to have any effect, and may be far down.
	room, _ := l.engine.WatchLimit()
	if len(r.perItem) > 0 {
		room = max(room, l.engine.Share())
	} else if l.engine.Probes() {
		room = max(room, min(l.engine.Share(), probeRoom))
	}
	queued := make(chan struct{}, room)
	flags := engine.Alternating
	var sum engine.Options
	for i, item := range m.in {
		j := &mapJob[In, Out]{m: m, i: i}
		o, err := r.options(&sum, item)
		if o == nil || o.Ordering == r.common.Ordering && o.Delay == 0 && o.MaxWait == 0 {
			j.queued = queued
			queued <- struct{}{}
		}
		if m.failures.wasCleared() {
			break
		}
		err = m.group.Submit(&engine.Task{Job: j, Flags: flags}, o, err)
		if err == nil {
			flags |= engine.PastShutdown | engine.Blocking
		} else if m.group.Context().Err() != nil || errors.Is(err, ErrClosed) {
			break
		}
	}
	fed = true
}

type mapJob[In, Out any] struct {
	engine.Cell[Out]
	m      *mapping[In, Out]
	i      int
	ran    bool
	queued chan struct{} // holds a token until the job starts or ends
}

func (j *mapJob[In, Out]) Run(ctx *engine.Context) (err error) {
	j.ran = true
	j.makeWay()
	j.Value, err = j.m.fn(ctx, j.m.in[j.i])
	return err
}

func (j *mapJob[In, Out]) Settle(err error) {
	defer j.makeWay()
	m := j.m
	m.out[j.i] = j.Value
	if err != nil && m.failures != nil {
		m.failures.add(j.i, err, !j.ran && m.group.Context().Err() != nil, !j.ran && err == ErrCleared) //nolint:errorlint // the lock may be held
	}
}

func (j *mapJob[In, Out]) makeWay() {
	if j.queued != nil {
		<-j.queued
		j.queued = nil
	}
}

// failures are the errors of a Map that keeps going.
type failures struct {
	mu        sync.Mutex
	list      []failure
	cleared   bool // and so are the items that are not yet queued
	cancelled bool // one error stands for all items that never ran for that
}

type failure struct {
	item int
	err  error
}

func (f *failures) add(item int, err error, cancelled, cleared bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.cleared = f.cleared || cleared
	if !cancelled || !f.cancelled {
		f.list, f.cancelled = append(f.list, failure{item, err}), f.cancelled || cancelled
	}
}

func (f *failures) wasCleared() bool {
	if f == nil {
		return false
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.cleared
}

func (f *failures) join() error {
	if f == nil {
		return nil
	}
	slices.SortFunc(f.list, func(a, b failure) int { return cmp.Compare(a.item, b.item) })
	errs := make([]error, len(f.list))
	for i, failure := range f.list {
		errs[i] = failure.err
	}
	return errors.Join(errs...)
}
