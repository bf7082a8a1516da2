package atmost

import "time"

// crowding notices a downstream that answers more load only with more delay.
//
// It works in rounds of about one window. A round's latency is the time that
// slots were held over the work done, which unlike a mean of samples does not
// favour the quick attempts that come back first. Time in the queue and rounds
// with a refusal play no part.
type crowding struct {
	slow bool

	at     instant // of the latest count
	held   float64 // slot-seconds in this round
	done   float64
	best   float64 // the lowest latency of a round
	stalls int     // slow rounds in a row
}

const (
	slowFactor = 2
	slowMargin = 10 * time.Millisecond // below this, latency is mostly our own scheduling
	leastRound = 12
	recheck    = 30 // rounds
)

// count accounts for the slots that were in use until now.
func (w *crowding) count(now instant, used int) {
	w.held += float64(used) * (now - w.at).Seconds()
	w.at = now
}

func (w *crowding) restart() { w.held, w.done = 0, 0 }

// succeeded reports true if it has been slow for so long that the work itself
// may have changed. The window must then start over, to measure best again.
func (w *crowding) succeeded(now instant, weight, used int, window float64) bool {
	w.count(now, used)
	if w.done += float64(weight); w.done < max(window, leastRound) {
		return false
	}
	latency := w.held / w.done
	w.restart()
	if w.best == 0 || latency < w.best {
		w.best = latency
	}
	if w.slow = latency > slowFactor*w.best+slowMargin.Seconds(); !w.slow {
		w.stalls = 0
	} else if w.stalls++; w.stalls == recheck {
		*w = crowding{at: now}
		return true
	}
	return false
}

// noise notices refusals that have nothing to do with load, such as those of one
// broken server in ten. Slowing down for each would end in a standstill.
//
// Under a real limit, a pace that has passed is refused only if the limit has
// fallen. When that keeps happening, such a share of refusals is excused for a
// while.
type noise struct {
	passed     float64 // the best rate since the last surprise
	surprises  int
	runs, sent float64

	share  float64 // of successes
	credit float64 // refusals that may be excused now
	left   int     // and in all
}

const (
	noiseSurprises = 4.0
	noiseCleanRun  = 150.0
	noiseCredit    = 6
	noiseExcuses   = 500
)

// explains reports whether r and the runs before it were ended by noise.
func (n *noise) explains(r *run, resumed instant) bool {
	if r.sent >= noiseCleanRun {
		n.surprises, n.runs, n.sent = 0, 0, 0
	} else {
		n.runs, n.sent = n.runs+1, n.sent+r.sent
	}
	passed := (r.sent - 1) / (resumed - r.began).Seconds()
	if r.pace < n.passed {
		n.surprises++
		n.passed = 0
	}
	n.passed = max(n.passed, passed)
	if float64(n.surprises) < noiseSurprises || n.sent < 2*n.runs {
		return false
	}
	*n = noise{share: max(3*n.runs/n.sent, n.share), credit: noiseCredit, left: noiseExcuses}
	return true
}

func (n *noise) succeeded() { n.credit = min(n.credit+n.share, noiseCredit) }

func (n *noise) excuses() bool {
	if n.left == 0 || n.credit < 1 {
		return false
	}
	n.credit--
	n.left--
	return true
}
