package adaptive

// repeats is how refused tasks have lately fared at their next attempt. Overload would
// let many through, so if few get through, the rest are bad, however many they are.
type repeats struct {
	refused, passed float64
	seen            float64 // all successes
}

const (
	repeatMemory  = 60.0 // successes,
	repeatRounds  = 4.0  // or this many rounds
	chanceRepeats = 0.06 // for each success, may be refused by chance
	mostRepeats   = 10.0
	slightShare   = 0.12 // of the successes
)

func (r *repeats) succeeded(concurrency float64) {
	keep := 1 - 1/max(repeatMemory, repeatRounds*concurrency)
	r.refused, r.passed, r.seen = r.refused*keep, r.passed*keep, r.seen*keep+1
}

// bad returns the bad tasks for each success that neither overload nor chance explains.
func (r *repeats) bad() float64 {
	return min(max(r.refused-r.passed-1-chanceRepeats*r.seen, 0)/max(r.seen, 1), mostRepeats)
}

// slight reports whether those that passed are too few to matter beside the bad.
func (r *repeats) slight() bool { return r.bad() > 0 && r.passed < slightShare*r.seen }
