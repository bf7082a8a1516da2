package adaptive

import (
	"time"

	"github.com/atmost/atmost/internal/rule"
)

// A bucket notices a quota that refills all the time, so that its reset only says
// when it will be full. A window gains nothing in two short spans in a row.
type bucket struct {
	refill float64   // at least, per second; 0 for a window
	next   rule.Time // of the next start

	size, reports int     // the most that has remained, and how often the reset was a second
	latest        int64   // the attempt that next was worked out from
	from          sample  // the start of this span
	gained        float64 // per second, in the one before
	samples       int
}

// A sample is what remained after an attempt.
type sample struct {
	at        rule.Time
	attempt   int64
	remaining int
}

const (
	sampled      = 2 // the last few of a quota are spaced out, to see whether it refills
	shortestSpan = 150 * time.Millisecond
	longestSpan  = 450 * time.Millisecond

	jitterSeconds = 0.06
)

// tooSmall reports whether the quota leaves nothing to sample, and so says only
// that the limit is one a second or more.
func (b *bucket) tooSmall() bool { return b.size < sampled && b.reports > 1 }

func (b *bucket) started(now rule.Time, scarce bool) {
	if b.refill > 0 {
		b.next = max(b.next, now-seconds(float64(b.size)/b.refill)) + seconds(1/b.refill)
	} else if b.next = now + shortestSpan; scarce {
		b.samples++
	}
}

// reported takes in s. starts is the latest attempt.
func (b *bucket) reported(s sample, starts int64, reset time.Duration) {
	if s.attempt < b.latest {
		return
	}
	if b.latest, b.size = s.attempt, max(b.size, s.remaining); reset <= time.Second {
		b.reports++
	}
	if span := s.at - b.from.at; span >= shortestSpan {
		sent := float64(s.attempt - b.from.attempt)
		got, gained := sent+float64(s.remaining-b.from.remaining), 0.0
		if span <= longestSpan && got > sent/4 { // attempts overtake each other
			if gained = max(got-1, got/2) / span.Seconds(); min(s.remaining, b.from.remaining) == b.size {
				gained = 1.15 * got / span.Seconds() // it stayed full, so it could do more
			}
		}
		b.refill, b.gained, b.from = max(b.refill, min(gained, b.gained)), gained, s
	}
	if b.refill > 0 {
		// A bucket that is kept empty refuses at the least jitter, and some left in it cost no speed.
		spare := min(float64(b.size)/3, jitterSeconds*b.refill)
		b.next = s.at + seconds(max(float64(starts-s.attempt+1)+spare-float64(s.remaining), -1e6)/b.refill)
	}
}
