package adaptive

import "github.com/atmost/atmost/internal/rule"

// noise is the refusals that have nothing to do with load: those of bad tasks, or
// of one broken server in ten. Slowing down for each would end in a standstill.
//
// Each success earns credit in proportion to the known noise, and a refusal is
// excused while there is some. Overload uses it up within a few attempts.
type noise struct {
	bad, seen float64 // recent tasks that proved to be at fault, and successes
	repeats   repeats
	random    float64 // refusals for each success that no pace got rid of
	measured  float64 // the most that that may rise to again
	credit    float64
	round     float64 // the concurrency
	doubted   bool    // an excused task was not at fault, so the next refusal counts
	scarce    bool    // and that holds for every refusal
	lapses    float64 // recent refusals of the kinds that are often one-offs
	blamed    bool    // and yet the downstream has been blamed for one
}

const (
	noiseMemory = 300.0 // successes
	badRounds   = 30.0  // or this many rounds for bad tasks, whose proof comes late
	noiseMargin = 5.2   // times the share that was seen,
	randomRoom  = 0.5   // but no more than this above a random share,
	mostNoise   = 0.29  // or than this for bad tasks
	noiseCredit = 5.2
	keptNoise   = 0.73 // of the random share, when the credit has run out
	keptBad     = 0.9  // of the bad, when one that was presumed to be succeeds
	mostBad     = 0.15

	sureMargin = 3.0 // times the share that repeats show, which is free of the bound above
	sureCredit = 50.0

	freeLapses = 2.0
	firstLapse = 0.32 // what a fault counts for until then
	lapseShare = 0.021
)

// memory returns the successes for which the random share is remembered: enough to see several of it.
func (n *noise) memory() float64 {
	if n.measured == 0 {
		return noiseMemory
	}
	return min(max(noiseMemory, noiseCredit/n.measured), 30*noiseMemory)
}

func (n *noise) share() float64 { return n.random + max(n.bad/max(n.seen, 1), n.repeats.bad()) }

// most returns the credit that successes can earn. A round's refusals may all come
// before its successes.
func (n *noise) most() float64 {
	return min(n.share()*n.memory(), noiseCredit+n.random*n.round+sureCredit*n.repeats.bad())
}

func (n *noise) succeeded(concurrency float64) {
	n.round = concurrency
	n.repeats.succeeded(concurrency)
	keep := 1 - 1/max(noiseMemory, badRounds*concurrency)
	n.bad, n.seen, n.random = n.bad*keep, n.seen*keep+1, n.random*(1-1/n.memory())
	n.lapses = max(n.lapses-lapseShare, 0)
	n.credit = min(n.credit+min(noiseMargin*n.random, n.random+randomRoom)+min(noiseMargin*n.bad/n.seen, mostNoise)+sureMargin*n.repeats.bad(), n.most())
}

// plausible is false if so many tasks look bad that overload is the likelier cause.
func (n *noise) plausible() bool { return n.bad < 2+mostBad*n.seen || n.repeats.bad() > 0 }

func (n *noise) mostlyBad() bool { return n.random < n.share()/4 }

// expected reports whether there is credit for a refusal at random.
func (n *noise) expected() bool { return n.random > 0 && !n.mostlyBad() && n.credit >= 1 && !n.doubted }

// refill is for when the downstream accepts again.
func (n *noise) refill() { n.credit, n.doubted = max(n.credit, n.most()), n.scarce }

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

// setScarce says whether successes are so rare that no refusal can be told from overload.
func (n *noise) setScarce(scarce bool) {
	if n.scarce = scarce; scarce {
		n.doubted, n.bad, n.repeats = true, 0, repeats{}
	}
}

// expect sets the share of refusals that come at random.
func (n *noise) expect(share float64) {
	n.random, n.measured, n.credit = share, share, 0
	if share > 0 {
		n.refill()
	}
}

// recovered is for a task that was refused, and has now succeeded.
func (n *noise) recovered(h *rule.Refusals, epoch int) {
	if h.Strikes > 0 {
		n.bad = max(n.bad-1, 0)
	}
	if h.Overtaken == 0 {
		n.repeats.passed++
	}
	if h.Presumed && !n.repeats.slight() {
		n.bad, n.doubted = n.bad*keptBad, n.doubted || h.Epoch == epoch
	}
}
