package rule

import (
	"iter"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/atmost/atmost/internal/queue"
)

// A Rate is at most Units in any period of length Per. With a Name it is a budget,
// of which an attempt takes its Cost. Without, each attempt takes 1.
type Rate struct {
	Units int
	Per   time.Duration
	Name  string
}

// A Window is the Rule that keeps a Rate.
//
// It keeps the times of recent charges. A token bucket or a fixed window would
// be smaller, but lets up to twice the rate through.
type Window struct {
	Rate
	recent  queue.Ring[charge]
	total   int // of recent
	lineage *lineage
	era     uint64 // shared by the windows that came into force together, and so get the same charges
	removed bool   // it only remembers, in case its Rate comes back

	// The latest answer of Check, which a dear task may ask for many times.
	heldFor   int // units beyond the rate, or 0
	heldUntil Time
}

type charge struct {
	first, at Time // of the earliest and the latest that it counts
	era       uint64
	units     int
}

// A lineage is the windows of one limiter or key, as they are replaced over time.
type lineage struct{ era uint64 } // the latest

// exactCharges bounds a Window's memory. Beyond this many, charges are counted
// together for that share of Per, and so are forgotten a little late.
const exactCharges = 1 << 14

// Check implements [Rule].
func (w *Window) Check(now Time, a *Attempt) Hold {
	w.expire(now)
	beyond := a.Costs.Of(&w.Rate) - (w.Units - w.total)
	if beyond <= 0 || w.removed {
		return Hold{}
	}
	if beyond != w.heldFor {
		w.heldFor, w.heldUntil = beyond, Never
		for i := 0; i < w.recent.Len() && beyond > 0; i++ {
			c := w.recent.At(i)
			beyond, w.heldUntil = beyond-c.units, After(c.at, w.Per)
		}
	}
	return Hold{ByRate, w.heldUntil}
}

// Take implements [Rule].
func (w *Window) Take(now Time, a *Attempt) {
	if w.Name == "" {
		w.charge(now, 1)
	} else if cost := a.Costs.Find(w.Name); cost != nil {
		w.Charge(now, cost, 0)
	}
}

// Charge counts the units of cost beyond from. They count from now, since that may
// be when the downstream counted them.
func (w *Window) Charge(now Time, cost *Cost, from int) {
	if w.charge(now, cost.Charged-from) {
		cost.Pay(Payment{At: now, From: from, To: cost.Charged, lineage: w.lineage, era: w.era})
	}
}

func (w *Window) charge(now Time, units int) bool {
	if units = w.countable(units); units <= 0 || w.removed {
		return false
	}
	w.total, w.heldFor = w.total+units, 0
	if n := w.recent.Len(); n > 0 {
		if last := w.recent.Last(); last.era == w.era && (last.at == now || n >= exactCharges && now-last.first <= w.Per/exactCharges) {
			last.at, last.units = now, last.units+units
			return true
		}
	}
	w.recent.Push(charge{now, now, w.era, units})
	return true
}

// countable caps a debt that could overflow, which holds the window shut as it is.
func (w *Window) countable(units int) int { return min(units, math.MaxInt-w.total) }

// Refund takes p off its charge, if w has that.
func (w *Window) Refund(p Payment) {
	i := sort.Search(w.recent.Len(), func(i int) bool {
		c := w.recent.At(i)
		return c.era > p.era || c.era == p.era && c.at >= p.At
	})
	if i == w.recent.Len() || p.lineage != w.lineage {
		return
	}
	if c := w.recent.At(i); c.era == p.era && c.first <= p.At {
		refund := min(p.To-p.From, c.units)
		c.units, w.total, w.heldFor = c.units-refund, w.total-refund, 0
	}
}

// Report implements [Rule]. What an attempt has paid is final once it ends.
func (w *Window) Report(_ Time, a *Attempt, o *Outcome, v Verdict) Verdict {
	if cost := a.Costs.Find(w.Name); cost != nil && o.Kind != Announced {
		cost.payments = cost.payments[:0]
	}
	return v
}

// Idle implements [Rule].
func (w *Window) Idle(now Time) bool { return w.BindsUntil() <= now }

// BindsUntil returns when the last charge is forgotten, or 0.
func (w *Window) BindsUntil() Time {
	if w.recent.Len() == 0 {
		return 0
	}
	return After(w.recent.Last().at, w.Per)
}

func (w *Window) expire(now Time) {
	for w.recent.Len() > 0 && After(w.recent.First().at, w.Per) <= now {
		w.total, w.heldFor = w.total-w.recent.First().units, 0
		w.recent.Drop()
	}
}

// Windows yields those among rules.
func Windows(rules []Rule) iter.Seq[*Window] {
	return func(yield func(*Window) bool) {
		for _, r := range rules {
			if w, ok := r.(*Window); ok && !yield(w) {
				return
			}
		}
	}
}

// WithRates returns rules with windows for rates in force, in place of those that are.
// One that comes into force counts what the longest of its name has counted meanwhile.
// One that is removed stays while it remembers anything.
func WithRates(rules []Rule, rates []Rate) []Rule {
	line := new(lineage)
	for w := range Windows(rules) {
		line = w.lineage
	}
	line.era++
	old, era := rules, line.era
	rules = slices.Clone(rules)
	for _, rate := range rates {
		w := windowFor(rules, rate)
		if w == nil {
			w = &Window{Rate: rate, lineage: line, removed: true}
			rules = append(rules, w)
		}
		if w.era == era { // it is given twice
			w.Units = min(w.Units, rate.Units)
			continue
		}
		if w.Units, w.era, w.heldFor = rate.Units, era, 0; w.removed {
			w.inherit(old)
		}
	}
	return slices.DeleteFunc(rules, func(r Rule) bool {
		w, ok := r.(*Window)
		if ok {
			w.removed = w.era != era
		}
		return ok && w.removed && w.recent.Len() == 0
	})
}

// Prune returns rules without the removed windows that remember nothing any more.
func Prune(rules []Rule, now Time) []Rule {
	return slices.DeleteFunc(rules, func(r Rule) bool {
		w, ok := r.(*Window)
		return ok && w.removed && w.Idle(now)
	})
}

func windowFor(rules []Rule, rate Rate) *Window {
	for w := range Windows(rules) {
		if w.Name == rate.Name && w.Per == rate.Per {
			return w
		}
	}
	return nil
}

// inherit adds the charges that w has missed, from the longest window of its name in force.
func (w *Window) inherit(rules []Rule) {
	var longest *Window
	for old := range Windows(rules) {
		if old.Name == w.Name && !old.removed && (longest == nil || old.Per > longest.Per) {
			longest = old
		}
	}
	var known uint64
	if w.recent.Len() > 0 {
		known = w.recent.Last().era
	}
	for i := 0; longest != nil && i < longest.recent.Len(); i++ {
		if c := *longest.recent.At(i); c.era > known {
			c.units = w.countable(c.units)
			w.total += c.units
			w.recent.Push(c)
		}
	}
}
