package adaptive

import "github.com/atmost/atmost/internal/rule"

// A streak is tasks that fail one after another in the order of the queue. It looks
// like an outage, unless probes from far down the queue succeed meanwhile. This needs
// no second attempt, so it works for tasks that must not be repeated. Each such probe
// excuses only a few, so a real outage soon ends the excuses.
type streak struct {
	first  int64   // attempt, or 0
	alone  bool    // one has failed with no load to blame
	passed int     // probes that have succeeded since
	credit float64 // failures that may be excused; some outlast it, for those on their way
}

const (
	streakCredit = 2.6  // for each probe
	streakDecay  = 0.36 // for each success after the streak
)

// failed reports whether f is excused.
func (s *streak) failed(f *rule.Flight, again, alone bool) bool {
	if s.first == 0 && !f.Chosen.Probe && !again {
		s.first = f.Serial
	}
	s.alone = s.alone || alone && s.first != 0 && !f.Chosen.Probe
	if f.Chosen.Probe && !again {
		s.passed = 0
	}
	if again || s.credit < 1 {
		return false
	}
	s.credit--
	return true
}

// succeeded reports whether f proves that the streak is of bad tasks. The first
// probe does not, since an outage may just have ended.
func (s *streak) succeeded(f *rule.Flight) bool {
	switch {
	case f.Chosen.Probe && s.alone:
		s.passed++
		s.credit = min(s.credit+streakCredit, float64(f.Level)+2*streakCredit)
		return s.passed > 1
	case !f.Chosen.Probe && f.Serial > s.first:
		*s = streak{credit: max(s.credit-streakDecay, 0)}
	}
	return false
}
