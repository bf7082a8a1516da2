package adaptive

import (
	"time"

	"github.com/atmost/atmost/internal/rule"
)

// This file notices a suspect that is refused only because others fill the downstream.

// crowdRounds is how many rounds of successes it takes to forget one slot of a crowd.
const crowdRounds = 3.0

// noteCrowd is for a success. One that began beside a first attempt which was then
// refused may have had fewer neighbours than it seems.
func (e *evidence) noteCrowd(a *rule.Attempt) {
	if f, weight := &a.History.Flight, float64(a.Weight); f.Started >= e.freshAt {
		e.crowd = max(e.crowd-weight*weight/(crowdRounds*max(e.crowd, 1)), float64(f.Crowd))
	}
}

// crowdsOut reports whether a suspect was tried among more tasks than any has succeeded.
// With no queue, each caller that succeeds takes its own slot again, so only it is refused.
func (e *evidence) crowdsOut(a *rule.Attempt) bool {
	h := a.History
	return h.Refusals.Strikes > 0 && e.blamed == 0 && a.Load.Queued == 0 && e.exceedsCrowd(h.Flight.Crowd, a.Weight)
}

func (e *evidence) exceedsCrowd(slots, weight int) bool {
	return float64(slots) > e.crowd+float64(weight)/2
}

// elders are the attempts that were running at some moment. Once they have all
// ended, those that are running then take their place.
type elders struct {
	since  rule.Time
	newest int64
	left   int
	gone   int64 // all attempts up to this have ended
}

func (e *elders) ended(now rule.Time, a *rule.Attempt, newest int64) {
	if a.History.Flight.Serial <= e.newest {
		e.left--
	}
	if e.left = min(e.left, a.Load.Running); e.left <= 0 {
		*e = elders{now, newest, a.Load.Running, e.newest}
	}
}

// outlast reports whether one is taking far longer than f did, and so may be what fills the downstream.
func (e *elders) outlast(now rule.Time, f *rule.Flight) bool {
	return e.left > 0 && now-e.since > time.Second+2*(now-f.Started)
}
