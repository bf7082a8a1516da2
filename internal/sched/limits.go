package sched

import (
	"cmp"
	"fmt"

	"github.com/atmost/atmost/internal/queue"
	"github.com/atmost/atmost/internal/rule"
)

// KeyLimits are those of one named key.
type KeyLimits struct {
	Slots int // 0 for no limit
	Rates []rule.Rate
}

// A Policy is the limits that have been stated, whoever enforces them.
type Policy struct {
	rates    []rule.Rate
	perKey   KeyLimits
	byKey    queue.Map[string, *KeyLimits] // in place of perKey
	keyed    bool                          // some key has or had a limit on its slots
	external bool                          // a shared store enforces the rates
}

var unlimited KeyLimits

// Of returns the limits of the named key.
func (p *Policy) Of(name string) *KeyLimits {
	if name == "" {
		return &unlimited
	}
	return cmp.Or(p.byKey.Get(name), &p.perKey)
}

// Keyed reports whether any key may have a limit on its slots.
func (p *Policy) Keyed() bool { return p.keyed }

// enforced returns those of rates that need a window here.
func (p *Policy) enforced(rates []rule.Rate) []rule.Rate {
	if p.external {
		return nil
	}
	return rates
}

// Excess says how a task of the named key is beyond a limit for good, or returns
// "". slots is the limiter's.
func (p *Policy) Excess(name string, slots, weight int, costs *rule.Costs) string {
	k := p.Of(name)
	if limit := min(slots, cmp.Or(k.Slots, slots)); weight > limit {
		return fmt.Sprintf("weight %d, limit %d", weight, limit)
	}
	if costs == nil {
		return ""
	}
	for _, rates := range [][]rule.Rate{p.rates, k.Rates} {
		for i, r := range rates {
			if cost := costs.Of(&rates[i]); cost > r.Units {
				return fmt.Sprintf("it costs %d of %q, whose budget is %d in %v", cost, r.Name, r.Units, r.Per)
			}
		}
	}
	return ""
}

// Policy returns the limits that have been stated.
func (s *Scheduler[T]) Policy() *Policy { return &s.keys.policy }

// SetLimits replaces the limiter's rates, or with a name the limits of that key.
// A nil l gives the key those of all others again. It needs the time.
func (s *Scheduler[T]) SetLimits(name string, l *KeyLimits) {
	p := &s.keys.policy
	switch {
	case name == "":
		p.rates = l.Rates
		s.rules.windows = rule.WithRates(s.rules.windows, p.enforced(l.Rates))
		return
	case l == nil:
		p.byKey.Delete(name)
	default:
		p.byKey.Put(name, l)
		p.keyed = true
	}
	if s.keys.find(name) != nil {
		k := s.keys.use(name)
		s.keys.configure(k)
		s.review(k)
		if k.tasks == 0 {
			s.keys.retire(k, s.now)
		}
	}
}

// Spend sets what the running attempt of t has used of the named budgets. It
// returns the change. It needs the time.
func (s *Scheduler[T]) Spend(t *Task[T], name string, units int) int {
	if t.Costs().Find(name) == nil {
		t.AddCost(name, 0)
	}
	cost := t.Costs().Find(name)
	change := units - cost.Charged
	if cost.Charged = units; s.keys.policy.external {
		return change
	}
	refunds := cost.Refund()
	for _, rules := range [][]rule.Rule{s.rules.windows, t.key.rules} {
		for w := range rule.Windows(rules) {
			if w.Name == name {
				w.Charge(s.now, cost, units-change)
				for _, p := range refunds {
					w.Refund(p)
				}
			}
		}
	}
	s.review(t.key)
	return change
}
