package adaptive

import (
	"time"

	"github.com/atmost/atmost/internal/rule"
)

// scarcity notices a limit of a few a minute. Under one, nearly all tasks are refused
// again and again, and so look bad. But unlike with bad tasks, more attempts bring no
// more successes: each follows a drought.
type scarcity struct {
	answeredAt rule.Time
	interval   time.Duration // between recent successes
	lone       bool          // the last came long after the one before
	tried      float64       // new tasks that have been refused since, with no pause
	droughts   float64       // recent ones
	drought    time.Duration // and how long they were

	left     int     // successes for which no task is taken to be bad
	barren   float64 // of those, the ones of a new task after a refusal, since a refused task had one
	mistakes float64 // times that it was no limit after all

	limited bool      // there have been signs of one
	next    rule.Time // of the next start, while those are rationed
}

// For noticing it.
const (
	longestDrought = 90 * time.Second // a longer gap is an outage, or a wait for bad tasks to end
	droughtTasks   = 9.0              // are refused in one,
	droughtStrikes = 4.0              // or it ends for a task with this many
	keptDroughts   = 0.9              // by each success
	manyDroughts   = 1.5
	scarceFor      = 300 // successes
	slowWait       = 1.5 // seconds

	needlessWait = 6.0 // droughts; a limit would have let one through by then,
	mostBarren   = 8.0 // and would let refused tasks through too
	falseAlarm   = 2.0 // raises the bar for a drought, each time that it has not
)

// For the tasks that compete under it.
const (
	intervalMemory = 30.0 // successes
	slowInterval   = 5 * time.Second
	rivalShare     = 0.1 // of the successes follow a refusal
	rivalRounds    = 4.0
	quietAfter     = 3.0 // intervals, after which starts are
	quietGap       = 1.3 // this many apart
)

// weighScarcity is for a success of a task with history h.
func (r *Rule) weighScarcity(now rule.Time, h *rule.Refusals) {
	c, s := &r.control, &r.scarcity
	gap := now - s.answeredAt
	rare := gap > c.answerTime() && gap < longestDrought
	if gap < longestDrought {
		s.interval += time.Duration(float64(gap-s.interval) / min(c.noise.seen, intervalMemory))
	}
	s.droughts, s.left = s.droughts*keptDroughts, max(s.left-1, 0)
	if h.Count > 0 || s.left == 0 {
		s.barren = 0
	} else if s.tried > 0 {
		s.barren++
	}
	switch {
	case s.left > 0 && (gap.Seconds() > needlessWait*s.drought.Seconds() || s.barren >= mostBarren):
		s.left, s.droughts, s.mistakes = 0, 0, s.mistakes+1
		c.startOver()
	case rare && max(s.tried/droughtTasks, float64(h.Strikes)/droughtStrikes) >= 1+falseAlarm*s.mistakes:
		if s.droughts, s.drought = s.droughts+1, max(gap, s.drought/2); s.droughts > manyDroughts {
			s.left = scarceFor
		}
	}
	s.answeredAt, s.tried, s.lone, s.next = now, 0, rare, 0
	s.limited = s.limited || s.left > 0 || rare && float64(h.Strikes) >= droughtStrikes || s.interval > slowInterval && c.noise.seen > intervalMemory
	c.noise.setScarce(s.left > 0)
}

// mayBeSlowLimit reports whether a refusal names the kind of wait that successes have had between them.
func (r *Rule) mayBeSlowLimit(now rule.Time, wait time.Duration) bool {
	s := &r.scarcity
	return wait.Seconds() > slowWait && (s.lone || now-s.answeredAt > r.control.answerTime())
}

// contest returns how much longer a task may need to get through, while it competes
// with the others for rare successes. Bad tasks may use those up too.
func (r *Rule) contest(a *rule.Attempt) time.Duration {
	s, tasks := &r.scarcity, a.Load.Tasks
	if !s.limited || r.evidence.recoveries <= rivalShare*r.control.noise.seen || tasks >= manyTasks {
		return 0
	}
	return min(seconds(rivalRounds*float64(tasks)*s.interval.Seconds()), r.config.TurnsFor)
}

// ration is for a start. Once successes have stopped coming, it leaves the time for one
// between starts, so that each competing task has a fair try.
func (r *Rule) ration(now rule.Time, a *rule.Attempt) {
	if s := &r.scarcity; r.contest(a) > 0 && (now-s.answeredAt).Seconds() > quietAfter*s.interval.Seconds() {
		s.next = now + seconds(quietGap*s.interval.Seconds())
	}
}

// contestIsOver reports whether such tries have brought no success in the whole time.
func (r *Rule) contestIsOver(now rule.Time) bool {
	return r.scarcity.next != 0 && now-r.scarcity.answeredAt >= r.patience()
}
