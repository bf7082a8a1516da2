package adaptive

import "github.com/atmost/atmost/internal/rule"

// noise is the refusals that have nothing to do with load: those of bad tasks, or
// of one broken server in ten. Slowing down for each would end in a standstill.
//
// Each success earns credit in proportion to the known noise, and a refusal is
// excused while there is some. Overload uses it up within a few attempts.
type noise struct {
	bad, seen float64 // recent tasks that proved to be at fault, and successes
	random    float64 // refusals for each success that no pace got rid of
	measured  float64 // the most that that may rise to again
	credit    float64
	round     float64 // the concurrency
	doubted   bool    // an excused task was not at fault, so the next refusal counts
	lapses    float64 // recent refusals of the kinds that are often one-offs
	blamed    bool    // and yet the downstream has been blamed for one
	series    series
}

// A series is the epochs since the last long one that was faster than the one
// before, but for the first, which may have spent a saved-up burst.
type series struct {
	epochs, sent, refused float64
	began                 rule.Time
	passed                float64 // the best rate that they have had
	pace                  float64 // at which the latest was refused
	surprises             float64
	doubt                 float64 // the further surprises that are needed
}

const (
	noiseMemory = 300.0 // successes
	noiseMargin = 5.2   // times the share that was seen
	noiseCredit = 5.5
	keptNoise   = 0.73 // of the random share, when the credit has run out
	mostBad     = 0.15
	mostNoise   = 0.29

	freeLapses = 2.0
	firstLapse = 0.32 // what a fault counts for until then
	lapseShare = 0.021

	faultBelow  = 1.05 // errors are likelier to be noise
	noiseBelow  = 0.93
	surprise    = 0.15 // the least that such an epoch counts for, of the 1 that is needed
	noiseStreak = 89.0 // successes for each refusal that make an epoch long
	fallDoubt   = 1.0  // a limit that has fallen also ends a long epoch at a lower pace
)

// memory returns the successes for which the random share is remembered: enough to see several of it.
func (n *noise) memory() float64 {
	if n.measured == 0 {
		return noiseMemory
	}
	return min(max(noiseMemory, noiseCredit/n.measured), 30*noiseMemory)
}

func (n *noise) share() float64 { return n.random + n.bad/max(n.seen, 1) }

// most returns the credit that successes can earn. A round's refusals may all come
// before its successes.
func (n *noise) most() float64 { return min(n.share()*n.memory(), noiseCredit+n.random*n.round) }

func (n *noise) succeeded(concurrency float64) {
	n.round = concurrency
	keep := 1 - 1/noiseMemory
	n.bad, n.seen, n.random = n.bad*keep, n.seen*keep+1, n.random*(1-1/n.memory())
	n.lapses = max(n.lapses-lapseShare, 0)
	n.credit = min(n.credit+noiseMargin*n.random+min(noiseMargin*n.bad/n.seen, mostNoise), n.most())
}

// plausible is false if so many tasks look bad that overload is the likelier cause.
func (n *noise) plausible() bool { return n.bad < 2+mostBad*n.seen }

func (n *noise) mostlyBad() bool { return n.random < n.share()/4 }

// expected reports whether there is credit for a refusal at random.
func (n *noise) expected() bool { return n.random > 0 && !n.mostlyBad() && n.credit >= 1 && !n.doubted }

// refill is for when the downstream accepts again.
func (n *noise) refill() { n.credit, n.doubted = max(n.credit, n.most()), false }

// excuses reports whether a refusal is noise.
func (n *noise) excuses(fault, longWait bool) bool {
	lapse := 1.0
	if longWait {
		lapse = freeLapses
	} else if !n.blamed {
		lapse = firstLapse
	}
	switch {
	case n.doubted:
		return false
	case n.credit >= 1:
		n.credit--
	case (fault || longWait) && n.lapses+lapse <= freeLapses:
		n.lapses += lapse
	default:
		n.random, n.measured, n.blamed = n.random*keptNoise, n.random*keptNoise, n.blamed || fault
		return false
	}
	n.random = min(n.random+1/n.memory(), n.measured) // or overload would feed it
	return true
}

// explains reports whether e and the epochs before it were ended by noise. Under a
// real limit, a pace well below what has been getting through is not refused.
func (n *noise) explains(e *epoch, shared bool) bool {
	s := &n.series
	if long := e.sent > noiseStreak*(1+e.excused); long && e.pace > s.pace {
		*s = series{}
	} else if long {
		s.doubt = fallDoubt
	}
	s.pace = e.pace
	if s.epochs++; s.epochs == 1 {
		return false
	}
	if s.began == 0 {
		s.began = e.began
	} else if s.epochs > 2 {
		s.passed = max(s.passed, (s.sent-1)/(e.began-s.began).Seconds())
	}
	s.sent, s.refused = s.sent+max(e.sent-e.excused, 1), s.refused+1+e.excused
	if short := noiseBelow - e.pace/s.passed; e.fault && e.pace < faultBelow*s.passed {
		s.surprises += 1.0 / 2
	} else if short > 0 {
		s.surprises += min(surprise+short, 1.0/2)
	}
	if s.surprises < 1+s.doubt || shared && s.surprises < 3 { // the load of others surprises too
		return false
	}
	n.random = s.refused / s.sent
	n.measured, n.series = n.random, series{}
	n.refill()
	return true
}
