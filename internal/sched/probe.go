package sched

// probeReach bounds the walk for a probe.
const probeReach = 2048

// liftProbe puts first the task that can best show whether the downstream is well:
// the least refused, and of those one from somewhere down the lane, because bad
// tasks come in runs. It passes a higher priority only if that has been refused.
func (l *lane[T]) liftProbe(after *Task[T], stale int64) {
	first := l.queue.First()
	if first == nil || first.entry.Depth != first.nesting.rank() {
		return // one has been lifted already
	}
	// Steps of the golden ratio spread the probes evenly.
	l.probes++
	best, steps := first, min(l.queue.Len(), probeReach)*int(l.probes*159)/256
	// The last of them stays last: if a bad task took its place, none could prove that bad.
	// But while the downstream seems to be down, it may be the only one that is healthy.
	last, h := first, &after.history.Refusals
	seemsDown := h.Witness && h.Strikes == 0 && h.Count > 1
	for t := range l.queue.All {
		switch less := last.suspicion(stale) - t.suspicion(stale); {
		case t.nesting != first.nesting:
		case less > 0, less == 0 && t.priority >= last.priority && seemsDown:
			best, last = t, t
		case less == 0 && t.priority >= last.priority:
			best, last = last, t
		}
		if steps--; steps < 0 && stale == 0 && best.suspicion(0) == 0 || steps < -probeReach {
			break
		}
	}
	best.entry.Leave()
	best.entry.Depth++
	l.queue.Push(&best.entry, best)
}

// suspicion ranks tasks by their refusals, and then by whether those looked like their own fault.
// One that has had no turn since stale comes first.
func (t *Task[T]) suspicion(stale int64) int {
	switch {
	case t.history == nil:
		return 0
	case t.history.Refusals.Count > 0 && t.history.Flight.Serial < stale:
		return -1
	case t.history.Refusals.Presumed:
		return 2*t.history.Refusals.Count + 1
	}
	return 2 * t.history.Refusals.Count
}
