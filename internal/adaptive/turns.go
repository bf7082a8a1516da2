package adaptive

import (
	"time"

	"github.com/atmost/atmost/internal/rule"
)

// This file gives tasks their turns while nothing gets through. A run of bad tasks looks
// like an outage, and time alone does not tell them apart, since few probes go by the
// deadline if they hang or name waits.

const (
	manyTasks   = 200  // in a row are no run of bad ones
	manySamples = 16   // stand for all of that many,
	badSamples  = 12.0 // and this many more for each bad task to a success

	dearTurn = 1.0  // seconds, from which several are taken at once
	keptCost = 0.98 // of the dearest refusal, by each that follows
)

// turns count from half way to the deadline, by when a passing fault is over.
type turns struct {
	round    *rule.Round // nil until then
	openedAt rule.Time
	after    int64         // the key's latest attempt at that time
	samples  int           // new tasks that were chosen when no refused one was owed a turn
	grace    time.Duration // on top of GiveUpAfter
	hangs    bool          // the last refusal took far longer than a success
	dearest  float64       // seconds that a recent refusal took, with its named wait
}

// next chooses a task that has had none.
func (t *turns) next() rule.Lift { return rule.Lift{Probe: true, Owed: t.round} }

// openTurns begins to count them once it is time.
func (r *Rule) openTurns(now rule.Time) {
	if e := &r.evidence; e.turns.round == nil && e.since != 0 && now-e.since >= r.config.GiveUpAfter/2 {
		e.turns.round, e.turns.openedAt, e.turns.after = new(rule.Round), now, r.quota.starts
	}
}

// noteTurn is for a refusal, before it is recorded. Its task is owed another turn if that
// may have been bad luck: it is quick, and the first since a success where healthy tasks are
// often refused; or it cost far less time than those beside it, and so may be their doing.
func (r *Rule) noteTurn(now rule.Time, a *rule.Attempt, wait time.Duration) {
	e, t, f, h := &r.evidence, &r.evidence.turns, &a.History.Flight, &a.History.Refusals
	cost := (now - f.Started).Seconds() + wait.Seconds()
	t.dearest, t.grace = max(cost, keptCost*t.dearest), max(t.grace, r.contest(a))
	if r.openTurns(now); t.round == nil || f.Serial <= t.after {
		return
	}
	unlucky := cost < 2*dearTurn && (h.Count == 0 || e.newest > h.Serial) && e.recoveries > commonLuck*r.control.noise.seen
	jostled := (f.Level > a.Weight || f.Lead.Probe) && 2*cost+1 < t.dearest
	if !r.awaitsTurns() || !unlucky && !jostled {
		a.History.Join(t.round)
	}
}

// mayBeOneRun reports whether the tasks that are waiting or have been given up are few enough.
func (r *Rule) mayBeOneRun(a *rule.Attempt) bool {
	return max(r.abandoned+a.Load.Tasks, r.evidence.witnesses) < manyTasks
}

// untried returns how many more tasks are to have a turn. A sample counts from its start.
func (r *Rule) untried(a *rule.Attempt) int {
	switch t := &r.evidence.turns; {
	case t.round == nil || r.evidence.newest == 0:
		return 0
	case r.mayBeOneRun(a):
		return a.Load.Tasks - t.round.Tasks
	default:
		return min(manySamples+int(badSamples*r.control.noise.repeats.bad()), manyTasks) - t.samples
	}
}

// awaitsTurns reports whether a task that has had no turn outlasts the deadline.
func (r *Rule) awaitsTurns() bool { return r.evidence.newest > 0 && r.config.TurnsFor > 0 }

// owesTurn reports whether the task of a does.
func (r *Rule) owesTurn(a *rule.Attempt) bool {
	return r.awaitsTurns() && a.History.Owed(r.evidence.turns.round)
}

// waitsInVain reports whether named waits have put off the turns for so long that
// each is to hold only its own task.
func (r *Rule) waitsInVain(now rule.Time, a *rule.Attempt) bool {
	return r.overdue(now) && r.awaitsTurns() && r.untried(a) > 0 && now-r.evidence.turns.openedAt >= r.config.TurnsFor
}

// lastRound returns how soon the next probe must go if the turns are to be over by the
// deadline. It returns 0 unless that is due.
func (r *Rule) lastRound(now, deadline rule.Time, a *rule.Attempt) time.Duration {
	untried := r.untried(a)
	if untried <= 0 || now >= deadline || deadline-now > r.config.GiveUpAfter/2 {
		return 0
	}
	return max((deadline-now)/time.Duration(untried+1)-(now-a.History.Flight.Started), 1)
}

// beginTurn is for an attempt that starts.
func (r *Rule) beginTurn(h *rule.History) {
	if h.Refusals.Count == 0 && h.Flight.Chosen.Owed != nil {
		r.evidence.turns.samples++
	}
}

// unstarted is untried without the turns that are on their way, among them that of a.
func (r *Rule) unstarted(a *rule.Attempt) int {
	if r.mayBeOneRun(a) {
		return r.untried(a) - a.Load.Running - 1
	}
	return r.untried(a)
}

// lead has the next task follow a without waiting for its end, if turns are overdue or probes hang.
func (r *Rule) lead(now rule.Time, a *rule.Attempt) (next rule.Lift) {
	c, t := &r.control, &r.evidence.turns
	switch overdue := r.overdue(now); {
	case overdue && r.awaitsTurns() && r.unstarted(a) > 0:
		next, c.concurrency = t.next(), max(c.concurrency, float64(c.start))
		if t.dearest < dearTurn {
			c.next = max(c.next, now+seconds(lastTries))
		} else if c.epoch.sent < c.concurrency {
			c.next = now // before the first refusal pauses the key
		}
	case t.hangs && !overdue:
		// Those that hung have gone to the back, so the first in the queue is a fair test too.
		next.Probe, c.next = !a.History.Flight.Chosen.Probe, now+c.answerTime()
	default:
		return next
	}
	r.control.excused(flightOf(a)) // or its silence would pass for acceptance
	return next
}
