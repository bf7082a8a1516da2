package sched

// A plain job has no key and weighs 1. While it runs the scheduler only counts
// it, and while it waits it can stand ahead of a Task. It meets no rule of a key,
// so a limiter that has those must give every job a Task.

// unruled reports whether nothing but the limit and those before it can hold a
// plain job back. No shortcut is taken otherwise.
func (s *Scheduler[T]) unruled() bool {
	return len(s.rules.windows) == 0 && !s.paused && s.keys.unnamed.pausedUntil <= s.now && s.slots.levels.top.lent == 0
}

// StartsPlain reports whether a plain job of depth 0 may start without being queued.
func (s *Scheduler[T]) StartsPlain() bool { return s.Free() && !s.Contended() && s.unruled() }

// Free reports whether a slot is free.
func (s *Scheduler[T]) Free() bool { return s.slots.used < s.slots.limit }

// Contended reports whether some task waits only for the limiter.
func (s *Scheduler[T]) Contended() bool { return s.slots.levels.ready > 0 }

// CountPlain gives a slot to a plain job with 1, and takes it back with -1.
func (s *Scheduler[T]) CountPlain(depth int16, n int) {
	s.slots.add(&s.keys.unnamed, n, n, 0)
	s.slots.levels.at(depth).open += n
}

// Adopt makes t the Task of a plain job that is running.
func (s *Scheduler[T]) Adopt(t *Task[T]) {
	s.Add(t, "")
	t.state, t.counted = Running, t.nesting
	t.key.open++
}

// Last reports whether the place after t's is the next to be given out.
func (t *Task[T]) Last() bool {
	return t.state == Queued && t.entry.Order+int64(t.ahead) == t.key.laneOf(t).order
}

// Append adds a job to t, which is Last, as a new arrival.
func (t *Task[T]) Append() {
	t.Spread(1)
	t.key.laneOf(t).order++
}

// Spread adds n jobs to t that take no places from later arrivals; see [Task.Follow].
func (t *Task[T]) Spread(n int) {
	t.ahead += n
	t.key.waiting += n
}

// Skip takes n jobs from those ahead of t. Its lane keeps its rank, as a task
// that comes first in its stead has the same depth and priority.
func (t *Task[T]) Skip(n int) {
	t.Spread(-n)
	l, r := t.key.laneOf(t), t.entry.Rank
	r.Order += int64(n)
	l.order = max(l.order, r.Order-1)
	if l.queue.First() == t && l.queue.Leads(r) {
		t.entry.Advance(r.Order)
		return
	}
	t.entry.Leave()
	t.entry.Rank = r
	l.queue.Push(&t.entry, t)
}

// Batch returns the task, if there is one, whose jobs are sure to get the next
// slots for as long as nothing else changes.
func (s *Scheduler[T]) Batch() *Task[T] {
	l := &s.keys.unnamed.top
	t := l.queue.First()
	if t == nil || t.ahead == 0 || !l.ready || s.slots.levels.ready > 1 || !s.unruled() {
		return nil
	}
	last := t.entry.Rank
	if last.Order += int64(t.ahead); !l.queue.Leads(last) {
		return nil
	}
	return t
}
