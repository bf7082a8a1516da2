package atmost

import "context"

// Map calls fn on every item, as many at once as l allows, and returns the
// results in the order of the items.
//
// It stops at the first failure, as a [Group] does: it cancels the running
// calls, waits for them, and returns that error and no results. To carry on
// past failures, use [Stream].
//
// However long in is, other callers of l get their turn. Once accepted, the
// rest of in waits for room in the queue, and passes [Limiter.Shutdown].
//
// A task that calls Map on its own limiter must do so inside [Yield].
func Map[In, Out any](ctx context.Context, l *Limiter, in []In, fn func(context.Context, In) (Out, error), opts ...MapOption) ([]Out, error) {
	if fn == nil {
		return nil, nilFunction("Map")
	}
	r := recipe[In]{call: callMap, common: defaultSpec, plain: !l.tracked}
	if len(opts) > 0 {
		var all itemOptions
		for _, o := range opts {
			o.addTo(&all)
		}
		var err error
		if r, err = newRecipe[In](l, callMap, &all); err != nil {
			return nil, err
		}
	}
	out := make([]Out, len(in))
	if len(in) == 0 {
		return out, nil
	}
	m := &mapping[In, Out]{in: in, out: out, fn: fn, g: l.Group(ctx)}
	m.g.strict = true
	if r.plain {
		_ = l.submit(&ticket{job: m, ctx: m.g.ctx, group: m.g, index: len(in) - 1}, 0, nil) // Wait reports it
	} else {
		m.feed(&r)
	}
	if err := m.g.Wait(); err != nil {
		return nil, err
	}
	return out, nil
}

// A mapping is one call of Map. Without options it is also a sweep: one job
// that is run once for each index.
type mapping[In, Out any] struct {
	in  []In
	out []Out
	fn  func(context.Context, In) (Out, error)
	g   *Group
}

func (m *mapping[In, Out]) run(ctx *taskContext) (err error) {
	i := ctx.holder.index
	m.out[i], err = m.fn(ctx, m.in[i])
	return err
}

func (*mapping[In, Out]) settle(error) {}

// feed submits a task for each item, until the group fails.
func (m *mapping[In, Out]) feed(r *recipe[In]) {
	g, l := m.g, m.g.l
	l.lock()
	l.chores++ // the limiter is not idle between two items
	// Items that start in turn are queued only a limit's worth ahead, so that
	// other callers do not wait behind them all. The others must be in line for
	// their options to have any effect.
	ahead := make(chan struct{}, l.limit)
	l.unlock()
	fed := false
	defer func() {
		l.lock()
		l.chores--
		l.unlock()
		if !fed { // PerItem panicked
			g.cancel(nil)
			_ = g.Wait()
		}
	}()
	var terms terms
	for i, item := range m.in {
		j := &mapJob[In, Out]{m: m, i: i}
		t, err := r.task(item)
		if t == nil || t.ordering == r.common.ordering && t.delay == 0 {
			j.ahead = ahead
			ahead <- struct{}{}
		}
		if l.submit(&ticket{job: j, ctx: g.ctx, group: g, record: t}, terms, err) != nil {
			break
		}
		terms = promised | patient
	}
	fed = true
}

type mapJob[In, Out any] struct {
	cell[Out]
	m     *mapping[In, Out]
	i     int
	ahead chan struct{} // holds a token until the job starts or ends
}

func (j *mapJob[In, Out]) run(ctx *taskContext) (err error) {
	j.makeWay()
	j.value, err = j.m.fn(ctx, j.m.in[j.i])
	return err
}

func (j *mapJob[In, Out]) settle(error) {
	j.makeWay()
	j.m.out[j.i] = j.value
}

func (j *mapJob[In, Out]) makeWay() {
	if j.ahead != nil {
		<-j.ahead
		j.ahead = nil
	}
}
