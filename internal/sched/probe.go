package sched

import "github.com/atmost/atmost/internal/rule"

// probeReach bounds the walk for a probe.
const probeReach = 2048

// liftProbe puts first the task that can best show whether the downstream is well.
func (l *lane[T]) liftProbe(after *Task[T], lift rule.Lift) {
	first := l.queue.First()
	if first == nil || first.entry.Depth != first.nesting.rank() {
		return // one has been lifted already
	}
	best := l.lastOwed(lift.Owed)
	if best == nil {
		best = l.distant(&after.history.Refusals, lift.Farthest)
	}
	best.entry.Leave()
	best.entry.Depth++
	l.queue.Push(&best.entry, best)
}

// lastOwed returns the last task that was refused and is owed a turn in round, or nil.
func (l *lane[T]) lastOwed(round *rule.Round) (last *Task[T]) {
	if round == nil {
		return nil
	}
	steps, nesting := probeReach, l.queue.First().nesting
	for t := range l.queue.All {
		if t.nesting == nesting && t.suspicion() > 0 && t.history.Owed(round) {
			last = t
		}
		if steps--; steps == 0 {
			break
		}
	}
	return last
}

// distant returns the least refused task, and of those one from somewhere down the lane,
// because bad tasks come in runs. It passes a higher priority only if that has been
// refused. h is of the task that went before.
func (l *lane[T]) distant(h *rule.Refusals, farthest bool) *Task[T] {
	// Steps of the golden ratio spread the probes evenly.
	l.probes++
	first := l.queue.First()
	best, steps := first, min(l.queue.Len(), probeReach)*int(l.probes*159)/256
	// The last of them stays last: if a bad task took its place, none could prove that bad.
	// But while the downstream seems to be down, it may be the only one that is healthy.
	last, seemsDown := first, h.Witness && h.Strikes == 0 && h.Count > 1
	if farthest {
		steps, seemsDown = min(l.queue.Len(), probeReach), true
	}
	for t := range l.queue.All {
		switch less := last.suspicion() - t.suspicion(); {
		case t.nesting != first.nesting:
		case less > 0, less == 0 && t.priority >= last.priority && seemsDown:
			best, last = t, t
		case less == 0 && t.priority >= last.priority:
			best, last = last, t
		}
		if steps--; steps < 0 && best.suspicion() == 0 || steps < -probeReach {
			break
		}
	}
	return best
}

// suspicion ranks tasks by their refusals, and then by whether those looked like their own fault.
func (t *Task[T]) suspicion() int {
	switch {
	case t.history == nil:
		return 0
	case t.history.Refusals.Presumed:
		return 2*t.history.Refusals.Count + 1
	}
	return 2 * t.history.Refusals.Count
}
