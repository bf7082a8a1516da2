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
	rare       float64       // of those, the ones that were far apart
	lone       bool          // the last was
	tried      float64       // new tasks that have been refused since the last, with no pause
	droughts   float64       // recent ones
	drought    time.Duration // and how long they were
	barren     float64       // successes of new tasks after a refusal, since a refused task had one
	mistakes   float64
	left       int // successes for which no task is taken to be bad
}

const (
	longestDrought = 90 * time.Second // a longer gap is an outage, or a wait for bad tasks to end
	slowWait       = 1.5              // seconds
	droughtTasks   = 9.0
	droughtStrikes = 4.0
	keptDroughts   = 0.9 // by each success
	manyDroughts   = 1.5
	scarceFor      = 300

	needlessWait = 6.0 // droughts; a limit would have let one through by then
	mostBarren   = 8.0 // and would let refused tasks through too
	falseAlarm   = 2.0 // raises the bar for a drought, each time that happens

	intervalMemory = 30.0 // successes
	manyRare       = 3.0
	rivalShare     = 0.1 // of them follow a refusal, if tasks compete
	rivalRounds    = 4.0
)

// weighScarcity is for a success of a task with history h.
func (r *Rule) weighScarcity(now rule.Time, h *rule.Refusals) {
	c, s := &r.control, &r.scarcity
	gap := now - s.answeredAt
	rare := gap > c.answerTime() && gap < longestDrought
	if gap < longestDrought {
		s.interval += time.Duration(float64(gap-s.interval) / min(c.noise.seen, intervalMemory))
	}
	if s.rare *= 1 - 1/intervalMemory; rare {
		s.rare++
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
	s.answeredAt, s.tried, s.lone = now, 0, rare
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
	if s.left == 0 && s.mistakes == 0 || s.rare < manyRare || r.evidence.recoveries <= rivalShare*r.control.noise.seen || tasks >= manyTasks {
		return 0
	}
	return min(seconds(rivalRounds*float64(tasks)*s.interval.Seconds()), r.config.TurnsFor)
}
