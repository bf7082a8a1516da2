package sched

import (
	"math"
	"time"

	"github.com/atmost/atmost/internal/queue"
	"github.com/atmost/atmost/internal/rule"
)

// aging adds 1 to a task's priority for each step that it has been queued.
//
// Tasks age alike, so their order in a lane never changes, and costs nothing to
// keep. Lanes are ranked by whole steps since their last turn, so that keys still
// take turns, however long the backlog of one. Those that have reached a step are
// ranked again when the next task is chosen.
type aging[T any] struct {
	step time.Duration           // 0 for none
	due  queue.Priority[lane[T]] // ready lanes, by when their rank next rises
}

// order returns the priority by which t is ranked in its lane.
func (a *aging[T]) order(t *Task[T]) int64 {
	if a.step == 0 {
		return int64(t.priority)
	}
	most := math.MaxInt64 / 2 / int64(a.step)
	return min(max(int64(t.priority), -most), most)*int64(a.step) - int64(t.extra.queuedAt)
}

// rank returns the priority of l, whose first task is t and which is ready.
func (a *aging[T]) rank(l *lane[T], t *Task[T], now rule.Time) int64 {
	if a.step == 0 || t.resuming {
		return int64(t.priority)
	}
	since := max(t.extra.queuedAt, l.servedAt)
	steps := (now - since) / a.step
	if l.aging == nil {
		l.aging = new(queue.Entry[lane[T]])
	}
	l.aging.Leave()
	l.aging.Order = int64(rule.After(since+steps*a.step, a.step))
	a.due.Push(l.aging, l)
	return min(int64(t.priority), math.MaxInt64-int64(steps)) + int64(steps)
}
