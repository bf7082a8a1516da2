package sched

// A task that also needs a shared store's grant stays Admitted until it has
// that. This file is what can happen to it meanwhile.

// Requeue takes the slots from an Admitted task, and puts it back in its place.
func (s *Scheduler[T]) Requeue(t *Task[T]) {
	s.leave(t)
	s.push(t)
	s.review(t.key)
}

// Park lets another key have the limiter's slots of an Admitted task, which
// waits for its own key in the store.
func (s *Scheduler[T]) Park(t *Task[T]) {
	s.slots.setParked(t, true)
	s.review(t.key)
}

// Rival returns the task that has come to outrank the Admitted t, or nil, and
// whether it needs just what t does, so that they can Swap.
func (t *Task[T]) Rival() (rival *Task[T], alike bool) {
	if u := t.key.laneOf(t).queue.First(); u != nil && !t.resuming && u.nesting == t.counted && u.entry.Before(t.entry.Rank) {
		return u, u.Weight == t.Weight && u.Costs().Equal(t.Costs())
	}
	return nil, false
}

// Swap gives t's Rival all that t was admitted with, and puts t back in its place.
func (s *Scheduler[T]) Swap(t, rival *Task[T]) {
	s.slots.setParked(t, false)
	rival.entry.Leave()
	rival.state, rival.placing, rival.counted = Admitted, atBack, t.counted
	if t.history != nil {
		rival.remember().Flight = t.history.Flight
	}
	s.push(t)
	s.review(t.key)
}
