package atmost

import (
	"context"
	"sync/atomic"
)

// A sweep is a Map without options: n tasks that stand in line as one.
//
// Each time it is first in line it starts one runner and goes to the back. A
// runner takes the next item. While nothing else waits, it then keeps its slot
// for another, since the limiter would only hand it straight back.
type sweep struct {
	n    int64
	item func(context.Context, int) error
	l    *Limiter

	// Guarded by the limiter's lock.
	task    *task
	runners int64 // started so far
	extra   int64 // items beyond one per runner that the totals include

	_     [64]byte // keeps the fields above readable while runners fight over taken
	taken atomic.Int64
	_     [56]byte
}

// sweep runs item for each index below n, as tasks of g.
func (g *Group) sweep(n int, item func(context.Context, int) error) {
	s := &sweep{n: int64(n), item: item, l: g.l}
	s.task = &task{spec: defaultSpec, sweep: s}
	_ = g.l.submit(&ticket{ctx: g.ctx, group: g, record: s.task}, 0, nil) // Wait reports it
}

// admitSweep starts a runner, whose slot is taken.
func (l *Limiter) admitSweep(t *task) {
	s := t.sweep
	if !t.accepted {
		l.accept(t)
	}
	runner := t.ticket
	runner.job, runner.record = s, nil
	t.group.unsettled++
	l.begin(&runner, t.lane, nil)
	if s.runners++; s.runners == s.n {
		s.leaveLine()
		return
	}
	t.place.leave()
	l.schedule(t)
	if l.waiting == 1 && l.door.len == 0 && l.sole.Load() != s {
		l.sole.Store(s)
	}
}

// contest makes runners give their slots back after their current item.
func (l *Limiter) contest() {
	if l.sole.Load() != nil {
		l.sole.Store(nil)
	}
}

func (s *sweep) run(ctx *taskContext) error {
	h := ctx.holder
	for {
		i := s.taken.Add(1) - 1
		if i >= s.n {
			return nil
		}
		if i == s.n-1 {
			s.tookLast()
		}
		if ctx.Err() != nil {
			return cancellation(ctx)
		}
		if err := s.item(ctx, int(i)); err != nil {
			return err
		}
		if s.l.sole.Load() != s {
			return nil
		}
		if ctx = h.nextContext(); h.yields.Load() != 0 {
			return nil
		}
	}
}

func (s *sweep) tookLast() {
	s.l.mu.Lock()
	defer s.l.unlock()
	if s.task.isWaiting() {
		s.countExtra()
		s.leaveLine()
		s.l.admit()
	}
}

func (s *sweep) settle(error) { s.countExtra() }

// leaveLine ends the sweep's wait, when no item is left for another runner.
func (s *sweep) leaveLine() {
	s.l.unplace(s.task)
	s.task.group.settle(&outcome{})
	s.l.unregister(s.task)
}

// countExtra brings the totals up to date with items taken without the lock.
func (s *sweep) countExtra() {
	extra := max(min(s.taken.Load(), s.n)-s.runners, 0)
	s.l.totals.Started += extra - s.extra
	s.l.totals.Succeeded += extra - s.extra
	s.extra = extra
}
