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

	dearTurn = 1.0  // seconds, from which turns are taken in rounds
	keptCost = 0.98 // of the dearest refusal, by each that follows
)

// turns are those since the last success. They count from half way to the deadline,
// by when a passing fault is over.
type turns struct {
	openedAt rule.Time
	after    int64         // the key's latest attempt at half way, or 0
	had      int           // tasks that have had one, and have not been given up
	samples  int           // of those, the ones that were new, and chosen when no other was owed one
	grace    time.Duration // on top of GiveUpAfter
	hangs    bool          // the last refusal took far longer than a success
	dearest  float64       // seconds that a recent refusal took, with its named wait
}

// fewTasks reports whether all that are waiting or have been given up could be one run.
func (r *Rule) fewTasks(a *rule.Attempt) bool {
	return max(r.abandoned+a.Load.Tasks, r.evidence.witnesses) < manyTasks
}

// untried returns how many more tasks are to have a turn.
func (r *Rule) untried(a *rule.Attempt) int {
	switch e := &r.evidence; {
	case e.turns.after == 0 || e.newest == 0:
		return 0
	case r.fewTasks(a):
		return a.Load.Tasks - e.turns.had
	default:
		return min(manySamples+int(badSamples*r.control.noise.repeats.bad()), manyTasks) - e.turns.samples
	}
}

// awaitsTurns reports whether a task that has had no turn outlasts the deadline.
func (r *Rule) awaitsTurns() bool { return r.evidence.newest > 0 && r.config.TurnsFor > 0 }

// owesTurn reports whether the refusal of a says too little for its task to be given up.
func (r *Rule) owesTurn(a *rule.Attempt) bool {
	return r.awaitsTurns() && a.History.Refusals.Turn <= r.evidence.turns.after
}

// waitsInVain reports whether named waits have put off the turns for so long that
// each is to hold only its own task.
func (r *Rule) waitsInVain(now rule.Time, a *rule.Attempt) bool {
	return r.overdue(now) && r.awaitsTurns() && r.untried(a) > 0 && now-r.evidence.turns.openedAt >= r.config.TurnsFor
}

// next chooses a task that has had none.
func (t *turns) next() rule.Lift { return rule.Lift{Probe: true, Stale: t.after} }

// openTurns begins to count them once it is time.
func (r *Rule) openTurns(now rule.Time) {
	if e := &r.evidence; e.turns.after == 0 && e.since != 0 && now-e.since >= r.config.GiveUpAfter/2 {
		e.turns.after, e.turns.openedAt = r.quota.starts, now
	}
}

// begin is for a task that starts.
func (t *turns) begin(h *rule.Refusals, chosen rule.Lift) {
	if t.after != 0 && h.Turn <= t.after {
		t.had++
	}
	if h.Count == 0 && chosen.Stale != 0 {
		t.samples++
	}
}

// endTurn is for a refusal, before it is recorded. Its task is owed another turn if that
// may have been bad luck: it is the first since a success where healthy tasks are often refused,
// or it cost far less time than the rest of its round, and so may be that round's doing.
func (r *Rule) endTurn(now rule.Time, a *rule.Attempt, wait time.Duration) {
	e, t, f, h := &r.evidence, &r.evidence.turns, &a.History.Flight, &a.History.Refusals
	cost := (now - f.Started).Seconds() + wait.Seconds()
	t.dearest = max(cost, keptCost*t.dearest)
	unlucky := (h.Count == 0 || e.newest > h.Serial) && e.recoveries > commonLuck*r.control.noise.seen
	jostled := f.Level > a.Weight && 2*cost+1 < t.dearest
	if t.after != 0 && h.Turn <= t.after && f.Serial > t.after && r.awaitsTurns() && (unlucky || jostled) {
		t.had--
		return
	}
	h.Turn = f.Serial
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

// lead has a probe follow a without waiting for its end, if probes hang or turns are overdue.
func (r *Rule) lead(now rule.Time, a *rule.Attempt) (next rule.Lift) {
	switch c, e := &r.control, &r.evidence; {
	case r.overdue(now) && r.untried(a) > 0:
		if next = e.turns.next(); e.turns.dearest < dearTurn {
			c.next = max(c.next, now+seconds(lastTries))
		} else if c.epoch.sent < c.concurrency {
			c.next = now // a round goes at once, before its first refusal pauses the key
		}
	case e.turns.hangs && !r.overdue(now):
		next.Probe, c.next = true, now+c.answerTime()
	default:
		return next
	}
	r.control.excused(flightOf(a)) // or its silence would pass for acceptance
	return next
}
