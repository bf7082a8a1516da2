package sched

import "github.com/atmost/atmost/internal/rule"

// This file is where the scheduler asks the rules.

// A rulebook has the limiter's own rules, and puts questions to those and a key's.
type rulebook[T any] struct {
	windows []rule.Rule
	hold    rule.Hold // of those, when Next last found nothing
	load    *slots[T] // nil unless keys have other rules than windows, which alone ask for it
	lent    *question // made on first use
}

// A question is lent to the rules, so that asking them allocates nothing.
type question struct {
	attempt rule.Attempt
	outcome rule.Outcome
}

// keyHold says why t's key does not let it start, and whether that is only for
// the tasks that are using its slots.
func (s *Scheduler[T]) keyHold(t *Task[T]) (h rule.Hold, busy bool) {
	k, full := t.key, rule.Hold{Reason: rule.ByKey}
	if k.limit > 0 {
		open := *k.openAt(t.nesting.Loans)
		if t.resuming && t.lends {
			open = 0 // its own are among them
		}
		if min(t.Weight, k.limit) > k.limit-max(k.used, open) { // one that resumes may be above a lowered limit
			return full, open <= k.used
		}
	}
	switch {
	case k.parked >= s.slots.limit:
		return full, false
	case t.resuming:
		return h, false
	case len(k.rules) > 0:
		a := s.rules.attemptOf(t, k)
		a.Load.Queued = max(a.Load.Queued, 1) // t may be about to Pass
		h = check(s.now, k.rules, a)
	}
	if k.pausedUntil > max(s.now, h.Until) {
		h = rule.Hold{Reason: rule.ByThrottle, Until: k.pausedUntil}
	}
	return h, false
}

// attemptOf describes t, or a plain job if that is nil, which has no slots of k.
func (b *rulebook[T]) attemptOf(t *Task[T], k *key[T]) *rule.Attempt {
	if b.lent == nil {
		b.lent = new(question)
	}
	a := &b.lent.attempt
	a.Weight, a.History, a.Costs = 1, nil, nil
	if t != nil {
		a.Weight, a.History, a.Costs = t.Weight, t.history, t.Costs()
	}
	if b.load != nil {
		a.Load = k.load(b.load)
	}
	return a
}

func (k *key[T]) load(all *slots[T]) rule.Load {
	l := rule.Load{Used: k.used, Ceiling: k.ceiling(all.limit), Running: k.running, Queued: k.top.queue.Len(), Tasks: k.tasks}
	l.Crowded, l.Here, l.Elsewhere = all.used-k.used > all.limit/2, all.used, all.elsewhere
	if k.resuming != nil {
		l.Queued += k.resuming.queue.Len()
	}
	for _, lane := range k.nested {
		l.Queued += lane.queue.Len()
	}
	return l
}

// check returns the hold that lasts longest.
func check(now rule.Time, rules []rule.Rule, a *rule.Attempt) (longest rule.Hold) {
	for _, r := range rules {
		if h := r.Check(now, a); h.Reason != rule.NotHeld && (longest.Reason == rule.NotHeld || h.Until > longest.Until) {
			longest = h
		}
	}
	return longest
}

func take(now rule.Time, rules []rule.Rule, a *rule.Attempt) {
	for _, r := range rules {
		r.Take(now, a)
	}
}

// take has the rules count an attempt of t.
func (b *rulebook[T]) take(now rule.Time, t *Task[T]) {
	if costs := t.Costs(); costs != nil {
		costs.TakenAt = now
		for i := range costs.List {
			costs.List[i].Charged = costs.List[i].Reserved
		}
	}
	if k := t.key; len(b.windows)+len(k.rules) > 0 {
		if b.load != nil {
			t.remember()
		}
		a := b.attemptOf(t, k)
		take(now, b.windows, a)
		take(now, k.rules, a)
	}
}

func (b *rulebook[T]) report(now rule.Time, t *Task[T], k *key[T], o *rule.Outcome) rule.Verdict {
	a, v := b.attemptOf(t, k), o.Verdict()
	if b.lent.outcome = *o; o.Kind == rule.Refused {
		rule.Excuse(k.rules, a, &b.lent.outcome, &v)
	}
	for _, r := range b.windows {
		v = r.Report(now, a, &b.lent.outcome, v)
	}
	for _, r := range k.rules {
		v = r.Report(now, a, &b.lent.outcome, v)
	}
	b.lent.outcome = rule.Outcome{}
	return v
}

// Hear passes on a level that the running attempt of t was told. It reports whether
// t's key can follow that, which takes a rule that numbers its attempts.
func (s *Scheduler[T]) Hear(t *Task[T], l rule.Level) bool {
	if t.history == nil || t.history.Flight.Serial == 0 {
		return false
	}
	t.key.rules = rule.WithLevel(t.key.rules, s.rules.attemptOf(t, t.key), l)
	s.review(t.key)
	return true
}
