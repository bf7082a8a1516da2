package sched

import (
	"cmp"

	"github.com/atmost/atmost/internal/rule"
)

// This file reports the scheduler's state.

// Counts are the scheduler's state in numbers.
type Counts struct {
	Limit    int
	Admitted int
	Running  int // jobs that have slots and have started
	Tasks    int // between Add and Forget
}

// Counts returns them.
func (s *Scheduler[T]) Counts() Counts {
	return Counts{s.slots.limit, s.slots.admitted, s.slots.running, s.tasks}
}

// GaveUp returns the error for a new task of the named key, if a rule has given
// up on that.
func (s *Scheduler[T]) GaveUp(name string) error {
	if s.now >= s.keys.horizon {
		return nil
	}
	if k := s.keys.find(name); k != nil && s.now < k.pausedUntil {
		return k.gaveUp
	}
	return nil
}

// Why says why t is waiting, as of the latest Next.
func (s *Scheduler[T]) Why(t *Task[T]) rule.Hold {
	switch l := t.key.laneOf(t); {
	case t.state == Delayed:
		return rule.Hold{Reason: rule.ByDelay, Until: t.Due()}
	case t.state == Admitted:
		return rule.Hold{Reason: rule.ByShared}
	case s.paused:
		return rule.Hold{Reason: rule.ByPause}
	case !l.ready:
		h, _ := s.keyHold(l.queue.First())
		h.Reason = cmp.Or(h.Reason, rule.ByKey)
		return h
	}
	return cmp.Or(s.rules.hold, rule.Hold{Reason: rule.ByLimit})
}

// WhyAll says why the task that is nearest to starting does not, given how many
// are waiting. It also returns how many of those are delayed.
func (s *Scheduler[T]) WhyAll(waiting int) (why rule.Reason, delayed int) {
	var nearest *lane[T]
	for v := range s.slots.levels.all {
		delayed += v.delayed.Len()
		nearest = cmp.Or(v.ready.First(), nearest, v.held.First())
	}
	switch {
	case waiting == 0:
		why = rule.NotHeld
	case s.paused:
		why = rule.ByPause
	case s.slots.admitted > 0:
		why = rule.ByShared
	case nearest != nil:
		why = s.Why(nearest.queue.First()).Reason
	case waiting > delayed:
		why = rule.ByKey
	default:
		why = rule.ByDelay
	}
	return why, delayed
}

// A KeyState is the state of one key.
type KeyState struct {
	Name    string
	Limit   int
	Running int
	Waiting int
	Hold    rule.Hold
}

// Keys yields the state of each key that has a running or waiting job.
func (s *Scheduler[T]) Keys(yield func(KeyState) bool) {
	due := map[*key[T]]rule.Time{} // of each key's first delayed task
	for v := range s.slots.levels.all {
		for t := range v.delayed.All {
			due[t.key] = rule.Earliest(due[t.key], t.Due())
		}
	}
	visit := func(k *key[T]) bool {
		if k.running+k.waiting == 0 {
			return true
		}
		state := s.Key(k.name)
		if state.Hold.Reason == rule.ByDelay {
			state.Hold.Until = due[k]
		}
		return yield(state)
	}
	if visit(&s.keys.unnamed) {
		s.keys.named.All(visit)
	}
}

// Key returns the state of the named key.
func (s *Scheduler[T]) Key(name string) KeyState {
	k := s.keys.find(name)
	if k == nil {
		return KeyState{Name: name}
	}
	state := KeyState{Name: k.name, Limit: k.ceiling(s.slots.limit), Running: k.running, Waiting: k.waiting}
	for _, r := range k.rules {
		if c, ok := r.(rule.Capper); ok {
			state.Limit = min(state.Limit, c.Cap())
		}
	}
	if k.admitted > 0 {
		state.Hold.Reason = rule.ByShared
	} else if k.waiting > 0 {
		state.Hold.Reason = rule.ByDelay
	}
	for l := range k.lanes {
		if t := l.queue.First(); t != nil {
			state.Hold = s.Why(t)
		}
	}
	return state
}

// Queued returns the Queued tasks of the named key, and whether those are all that wait.
func (s *Scheduler[T]) Queued(name string) (tasks []*T, all bool) {
	k := s.keys.find(name)
	if k == nil {
		return nil, true
	}
	for l := range k.lanes {
		for t := range l.queue.All {
			if !t.resuming {
				tasks = append(tasks, t.Owner)
			}
		}
	}
	return tasks, len(tasks) == k.waiting
}
