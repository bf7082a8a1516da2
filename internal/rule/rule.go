// Package rule says whether a task may start, and if not, when. A new kind of
// limit is one more [Rule].
//
// A rule has no lock, goroutine or context. It is told the time.
package rule

import (
	"math"
	"math/rand/v2"
	"time"
)

// A Time is the time since some origin. It is always positive, so that zero can
// mean "none".
type Time = time.Duration

// Never is later than every other Time.
const Never Time = math.MaxInt64

// After returns t+d, without overflowing.
func After(t Time, d time.Duration) Time { return t + min(d, Never-t) }

// Earliest returns the earlier of two times, where 0 is none.
func Earliest(a, b Time) Time {
	if a == 0 || b != 0 && b < a {
		return b
	}
	return a
}

// A Rule limits the tasks of one key, or those of a whole limiter.
// It must not keep the Attempt that it is given.
type Rule interface {
	// Check says why a must not start yet. It may be asked any number of
	// times, and may bring the rule up to date but must not count a.
	Check(now Time, a *Attempt) Hold
	// Take counts a, which every rule has let pass.
	Take(now Time, a *Attempt)
	// Report hears how a went, and returns v with its own changes. Each Take is
	// followed by any number of Announced outcomes, and then one of another kind.
	Report(now Time, a *Attempt, o *Outcome, v Verdict) Verdict
	// Idle reports whether a new rule would do as well as this one.
	Idle(now Time) bool
}

// A Capper is a Rule that bounds the slots in use, and can say to how many.
type Capper interface{ Cap() int }

// An Attempt is one try at a task, as a rule sees it.
type Attempt struct {
	Weight int
	Load   Load // zero on a limiter that has only windows
	Costs  *Costs

	// History is where a key's rules remember the task. It is nil before the
	// task's first Take, and for a task that no such rule binds.
	History *History
}

// A Load is the state of the key that an attempt belongs to.
type Load struct {
	Used    int  // slots, without those of the attempt
	Ceiling int  // the most slots that it may ever use
	Running int  // tasks, without the attempt
	Queued  int  // tasks that are due and have no slots
	Tasks   int  // in any state
	Crowded bool // other keys use over half of the limiter's slots

	// Slots of all keys: in this limiter, and in the others that share its limit.
	Here, Elsewhere int
}

// A History is what is known of a task's attempts.
type History struct {
	Flight   Flight
	Refusals Refusals
	round    *Round // the latest in which it has had a turn
}

// A Round counts the tasks that have had a turn in it, and have not ended.
type Round struct{ Tasks int }

// Join moves the task to r, which is nil when it ends.
func (h *History) Join(r *Round) {
	if h.round != nil {
		h.round.Tasks--
	}
	if h.round = r; r != nil {
		r.Tasks++
	}
}

// Owed reports whether the task has had no turn in r. h and r may be nil.
func (h *History) Owed(r *Round) bool { return h == nil || r == nil || h.round != r }

// A Flight is the latest attempt.
type Flight struct {
	Started   Time  // when it began to run, which may be well after Take
	Serial    int64 // numbers the key's attempts
	Epoch     int   // of the rule's settings
	Level     int   // slots in use, with its own
	Crowd     int   // the same, without other tasks that have been refused
	Chosen    Lift  // how it was taken from the queue
	Lead      Lift  // and how the next is, without waiting for the end of this one
	Announced bool  // it has passed on a quota
}

// Refusals are the attempts that the downstream has refused.
type Refusals struct {
	Count     int
	Since     Time          // the start of the first
	DeniedAt  Time          // and of the first that may have overtaken the refusal behind a ban
	Serial    int64         // the key's latest attempt, at the end of the first, or of the last that was overtaken
	Epoch     int           // of the rule's settings, at the end of the last
	Overtaken int           // how many came after a later attempt had succeeded
	Strikes   int           // how many were the task's own fault
	Unheard   int           // how many came with no success since the one before, in a row
	Waited    time.Duration // for which those have kept it, apart from any time in the queue
	Kind      Kind          // of the last
	Mixed     bool          // they have not all been of that
	Witness   bool          // it has been counted against the downstream
	Presumed  bool          // one was put down to the task without proof, as others have been bad
}

// A Hold says why an attempt must not start. The zero Hold lets it.
type Hold struct {
	Reason Reason
	Until  Time // 0 if time alone will not end it, but the end of a task may
}

// A Reason is the kind of a Hold. Its values are those of atmost.Reason.
type Reason uint8

const (
	NotHeld Reason = iota
	ByLimit
	ByKey
	ByRate
	ByPause
	ByDelay
	ByThrottle
	ByShared
)

// An Outcome is news of an attempt.
type Outcome struct {
	Kind      Kind
	Err       error         // its methods must not be called
	Wait      time.Duration // for Refused, as asked; for Announced, until the reset
	Remaining int           // for Announced
	Backoff   Backoff       // of the task
	Final     bool          // for Faulted: the task cannot be tried again
}

// A Kind sorts outcomes by what they say about the downstream.
type Kind uint8

const (
	Answered  Kind = iota // with a success, or with an error that is final
	Failed                // in a way that says nothing, as the task is not one to repeat
	Faulted               // in a way that may pass
	Refused               // for load
	Denied                // finally, unless the key is banned
	Closed                // for good, and for every task
	Cancelled             // by its submitter, so it says nothing
	Unused                // it did not start after all
	Announced             // it goes on, and has been told of a quota
)

// A Lift chooses a key's next task, in place of the first.
type Lift struct {
	Probe    bool   // it is a distant one, as those nearby may all be bad,
	Farthest bool   // or even the last,
	Owed     *Round // or best of all one that was refused, and is owed a turn in this
}

// A Verdict is what is to follow from an Outcome.
type Verdict struct {
	Pause time.Duration // the key starts nothing for this long
	Lift

	Final bool  // the task is not tried again
	Spent int   // it has spent at least this many retries
	Err   error // if not nil, it stands for the task's own

	// If the task is tried again:
	Free      bool          // that spends no retry
	KeepPlace bool          // it does not go to the back of the queue
	Delay     time.Duration // it waits for this long

	GiveUp    error         // ends the key's waiting tasks,
	Tried     *Round        // but if this is not nil, only those that have had their turn in it,
	GiveUpFor time.Duration // and refuses new ones for this long
}

// Verdict returns what follows from o unless a rule knows better: a key waits
// for as long as the downstream asks.
func (o *Outcome) Verdict() Verdict {
	switch {
	case o.Kind == Refused, o.Kind == Announced && o.Remaining == 0:
		return Verdict{Pause: o.Wait}
	case o.Kind == Closed:
		return Verdict{Final: true, GiveUp: o.Err, GiveUpFor: time.Minute}
	}
	return Verdict{Final: o.Kind == Denied}
}

// A Backoff is the schedule of a task's retries.
type Backoff struct {
	First, Longest time.Duration
	Spent          int // retries so far
}

// Full returns First, doubled for each spent retry and extra times more, but no
// longer than Longest.
func (b Backoff) Full(extra int) time.Duration {
	if n := b.Spent + extra; b.First <= b.Longest>>n {
		return b.First << n
	}
	return b.Longest
}

// Wait returns the next wait, less up to half.
func (b Backoff) Wait() time.Duration {
	d := b.Full(0)
	return d - rand.N(d/2+1)
}
