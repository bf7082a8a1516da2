package engine

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/atmost/atmost/backend"
	"github.com/atmost/atmost/internal/queue"
	"github.com/atmost/atmost/internal/rule"
	"github.com/atmost/atmost/internal/sched"
)

// claims is the engine's side of a shared store. A task that the scheduler has
// admitted claims its slots there too, and starts on the grant.
type claims struct {
	member  backend.Member   // nil unless the limit is shared
	changes *backend.Changes // likewise
	byID    queue.Map[uint64, *record]
	holds   queue.Map[uint64, rule.Hold] // of the claims that their keys hold back in the store
	lastID  uint64
	outage  error
}

func (cs *claims) add(r *record) {
	cs.lastID++
	r.own().claim = cs.lastID
	cs.byID.Put(cs.lastID, r)
	cs.changes.Claims = append(cs.changes.Claims, backend.Claim{
		ID: cs.lastID, Key: r.place.Key(), Weight: r.place.Weight, NoWait: !r.accepted, Resumed: r.place.Resuming(),
	})
	if costs := r.place.Costs(); costs != nil && !r.place.Resuming() {
		costs.TakenAt = 0 // the windows are the store's, and so is the time of the charge
		for _, c := range costs.List {
			cs.changes.Costs = append(cs.changes.Costs, backend.Cost{ID: cs.lastID, Name: c.Name, Units: c.Reserved})
		}
	}
}

// release gives up r's claim, granted or not, if it has one.
func (cs *claims) release(r *record) {
	if id := r.rare.claim; id != 0 {
		r.rare.claim = 0
		cs.byID.Delete(id)
		cs.holds.Delete(id)
		cs.changes.Releases = append(cs.changes.Releases, id)
	}
}

func (cs *claims) pause(key string, d time.Duration) {
	if d > 0 {
		cs.changes.Pauses = append(cs.changes.Pauses, backend.KeyPause{Key: key, For: d})
	}
}

// spend tells the store of a change. A charge is named by a negative number, so that
// it can be refunded before the store has answered.
func (cs *claims) spend(r *record, name string, change int) {
	if cs.member == nil {
		return
	}
	tell := func(at rule.Time, change int) {
		cs.changes.Spends = append(cs.changes.Spends, backend.Spend{At: int64(at), Key: r.place.Key(), Name: name, Change: change})
	}
	cost := r.place.Costs().Find(name)
	if change > 0 {
		cs.lastID++
		at := -rule.Time(cs.lastID)
		cost.Pay(rule.Payment{At: at, From: cost.Charged - change, To: cost.Charged})
		tell(at, change)
	}
	for _, p := range cost.Refund() {
		tell(p.At, p.From-p.To)
	}
}

func (cs *claims) setRules(key string, l *sched.KeyLimits) {
	if cs.member == nil {
		return
	}
	rules := backend.Rules{Key: key}
	if l != nil {
		rules.Slots, rules.Rates = l.Slots, windowsOf(l.Rates)
	}
	cs.changes.Rules = append(cs.changes.Rules, rules)
}

func windowsOf(rates []rule.Rate) (windows []backend.Window) {
	for _, r := range rates {
		windows = append(windows, backend.Window{Starts: r.Units, Per: r.Per, Budget: r.Name})
	}
	return windows
}

// limitsOf undoes setRules.
func limitsOf(rules backend.Rules) *sched.KeyLimits {
	if rules.Key != "" && rules.Slots == 0 {
		return nil
	}
	l := &sched.KeyLimits{Slots: rules.Slots}
	for _, w := range rules.Rates {
		l.Rates = append(l.Rates, rule.Rate{Units: w.Starts, Per: w.Per, Name: w.Budget})
	}
	return l
}

// send passes on the changes of this round of the lock.
func (cs *claims) send(backlog int) {
	c := cs.changes
	if len(c.Claims)+len(c.Releases)+len(c.Pauses)+len(c.Spends)+len(c.Rules) > 0 || c.Limit > 0 || c.Backlog != backlog {
		c.Backlog = backlog
		cs.member.Send(*c)
		*c = backend.Changes{Claims: c.Claims[:0], Releases: c.Releases[:0], Backlog: backlog}
	}
}

// ungranted returns the task whose claim has that ID and still waits, or nil.
func (cs *claims) ungranted(id uint64) *record {
	if r := cs.byID.Get(id); r != nil && r.place.State() == sched.Admitted {
		return r
	}
	return nil
}

// keyHold returns how r's key holds it back in the store, as last heard, if it does.
func (cs *claims) keyHold(r *record) (rule.Hold, bool) {
	h := cs.holds.Get(r.rare.claim)
	return h, h.Reason != rule.NotHeld
}

// recall puts the tasks that the store has not granted back in the queue: those
// of one key, or all if that is nil.
func (cs *claims) recall(st *state, key *string) {
	for r := range cs.byID.Values {
		if r.place.State() == sched.Admitted && !r.place.Resuming() && (key == nil || r.place.Key() == *key) {
			cs.fail(st, r, ErrLeaseLost)
		}
	}
}

// fail acts on a backend.Failure.
func (cs *claims) fail(st *state, r *record, err error) {
	again := errors.Is(err, ErrLeaseLost)
	switch {
	case r.place.State() == sched.Running:
		r.rare.interrupt.fire(err)
	case again && !r.accepted:
		st.withdraw(r, ErrBusy)
	case again:
		cs.release(r)
		st.sched.Requeue(&r.place)
	case r.place.Resuming():
		cs.resumeUnclaimed(st, r, err)
	case !r.accepted:
		st.drop(r, r.turnAway(st, err))
	default:
		st.drop(r, err)
	}
}

// resumeUnclaimed lets a task that the store cannot grant have its slots back
// here alone. Its call must return, so it goes on as one that has lost its lease.
func (cs *claims) resumeUnclaimed(st *state, r *record, why error) {
	r.rare.interrupt.fire(fmt.Errorf("%w: %w", ErrLeaseLost, why))
	cs.release(r)
	cs.recall(st, nil) // they have the slots here
	st.sched.Requeue(&r.place)
	r.unclaimed = true
}

// hear acts on the store's report.
func (e *Engine) hear() {
	st := e.lock()
	defer e.unlock()
	cs := &st.claims
	report := cs.member.Receive()
	cs.outage = report.Outage
	st.sched.SetElsewhere(report.Elsewhere)
	// What ends a claim goes before what would start it.
	if report.Limit > 0 {
		st.setLimit(report.Limit)
	}
	for _, rules := range report.Rules {
		st.now()
		st.setRules(rules.Key, limitsOf(rules))
	}
	for _, key := range report.Cleared {
		st.now()
		st.sched.PauseKey(key, 0)
	}
	for _, c := range report.Charged {
		if r := cs.ungranted(c.ID); r != nil && r.place.Costs() != nil {
			r.place.Costs().TakenAt = rule.Time(c.At)
		}
	}
	for _, h := range report.Held {
		if hold := (rule.Hold{Reason: rule.ByKey}); cs.ungranted(h.ID) != nil {
			if h.For > 0 {
				hold = rule.Hold{Reason: rule.ByRate, Until: rule.After(st.now(), h.For)}
			}
			cs.holds.Put(h.ID, hold)
		}
	}
	for _, f := range report.Failed {
		if r := cs.byID.Get(f.ID); r != nil {
			cs.fail(st, r, f.Err)
		}
	}
	if cs.outage != nil {
		for r := range cs.byID.Values {
			cs.resumeIfStranded(st, r)
		}
	}
	for _, id := range report.Parked {
		if r := cs.ungranted(id); r != nil {
			st.sched.Park(&r.place)
		}
	}
	var reordered []string // keys whose claims are to be made again
	for _, id := range report.Granted {
		r := cs.ungranted(id)
		if r == nil {
			continue
		}
		cs.holds.Delete(id)
		if !r.place.Resuming() && r.task.Ctx.Err() != nil {
			st.cancelled(r)
			continue
		}
		var chargedAt rule.Time
		if costs := r.place.Costs(); costs != nil {
			chargedAt = costs.TakenAt
		}
		// A claim may wait for long, and a task of higher rank may come meanwhile.
		// One that cannot use this grant goes ahead of the claims that still wait.
		if rival, alike := r.place.Rival(); rival != nil && r.accepted && rival.Owner.task.Ctx.Err() == nil {
			if alike {
				st.sched.Swap(&r.place, rival)
				r.rare.claim, rival.Owner.own().claim = 0, id
				r = rival.Owner
				cs.byID.Put(id, r)
			}
			if !slices.Contains(reordered, rival.Key()) {
				reordered = append(reordered, rival.Key())
			}
		}
		if !r.place.Resuming() {
			r.place.Costs().Granted(chargedAt)
		}
		st.start(r)
	}
	for _, p := range report.Pauses {
		st.sched.PauseKey(p.Key, rule.After(st.now(), p.For))
		reordered = append(reordered, p.Key)
	}
	for _, key := range reordered {
		cs.recall(st, &key)
	}
}

// resumeIfStranded keeps a cancelled task from waiting out an outage for its slots.
func (cs *claims) resumeIfStranded(st *state, r *record) {
	if cs.outage != nil && r.place.Resuming() && r.rare.claim != 0 && r.task.Ctx.Err() != nil {
		cs.resumeUnclaimed(st, r, cs.outage)
	}
}
