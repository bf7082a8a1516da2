package sched

// probeReach bounds the walk for a probe.
const probeReach = 2048

// liftProbe puts first the task that can best show whether the downstream is well:
// the least refused, and of those one from somewhere down the lane, because bad
// tasks come in runs. It passes a higher priority only if that has been refused.
func (l *lane[T]) liftProbe() {
	first := l.queue.First()
	if first == nil || first.entry.Depth != first.nesting.rank() {
		return // one has been lifted already
	}
	// Steps of the golden ratio spread the probes evenly.
	l.probes++
	best, steps := first, min(l.queue.Len(), probeReach)*int(l.probes*159)/256
	// The last of them stays last: if a bad task took its place, none could prove that bad.
	last := first
	for t := range l.queue.All {
		switch fewer := last.refusals() - t.refusals(); {
		case t.nesting != first.nesting:
		case fewer > 0:
			best, last = t, t
		case fewer == 0 && t.priority >= last.priority:
			best, last = last, t
		}
		if steps--; steps < 0 && best.refusals() == 0 || steps < -probeReach {
			break
		}
	}
	best.entry.Leave()
	best.entry.Depth++
	l.queue.Push(&best.entry, best)
}

func (t *Task[T]) refusals() int {
	if t.history == nil {
		return 0
	}
	return t.history.Refusals.Count
}
