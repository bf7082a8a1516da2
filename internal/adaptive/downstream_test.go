package adaptive

import (
	"math"
	"math/rand/v2"

	"github.com/atmost/atmost/internal/rule"
)

// This file is the simulation's servers. Times are in seconds.

type limitKind int

const (
	unlimited limitKind = iota
	atOnce
	tokenBucket
	fixedWindow
	lazyWindow    // opened by a request, as in express-rate-limit
	slidingWindow // this window and a share of the last, as in httprate
	slidingCount  // the same, counting refusals too, as in HAProxy
)

// A hint is what a refusal says about when to come back.
type hint int

const (
	noHint    hint = iota
	onePeriod      // always Retry-After: 1, or the period if that is longer
	exactHint      // when there will next be room
)

// A server says how a downstream behaves.
type server struct {
	kind    limitKind
	limit   float64 // at once, or per period
	period  float64
	burst   float64 // of a bucket
	phase   float64 // of a window, as a share of the period
	halves  float64 // for this long, after as long again
	latency float64 // of the work, which a refusal is spared
	jitter  float64 // the deviation of its logarithm

	slowErrors bool // they take as long as the work after all

	refusal  rule.Kind
	hint     hint
	announce bool // the quota, with its reset rounded up to a second
	epoch    bool // and that is the clock's second

	flaky float64 // the share of attempts that are refused at random
	cold  bool    // it refuses every first attempt
	down  span
	ban   ban
}

type span struct{ from, length float64 }

func (s span) has(now float64) bool { return now >= s.from && now < s.from+s.length }

// A ban is earned by some refusals within ten seconds.
type ban struct {
	after  int
	length float64
	kind   rule.Kind
}

// A downstream is the state of a server.
type downstream struct {
	server
	rng            *rand.Rand
	busy           int
	tokens, filled float64
	opened         float64 // the current window
	count, before  float64 // in it, and in the one before
	offences       []float64
	banned         span
	probes         int // requests while it was down or banning
}

// A reply is what a request is told.
type reply struct {
	kind      rule.Kind
	wait      float64
	announces bool
	remaining int
	reset     float64
}

func (d *downstream) receive(now float64) reply {
	switch {
	case d.down.has(now):
		d.probes++
		return reply{kind: d.refusal}
	case d.banned.has(now):
		d.probes++
		left := d.banned.from + d.banned.length - now
		return reply{kind: d.ban.kind, wait: []float64{0, d.ban.length, left}[d.hint]}
	case d.rng.Float64() < d.flaky:
		return reply{kind: d.refusal}
	}
	room, next, reset := d.room(now)
	if room >= 1 {
		d.tokens--
		d.count++
		if reset = math.Ceil(reset); d.epoch {
			reset = math.Ceil(d.opened+d.period+d.phase) - math.Floor(now+d.phase)
		}
		return reply{announces: d.announce, remaining: int(room - 1), reset: reset}
	}
	if d.kind == slidingCount {
		d.count++
	}
	if n := d.ban.after; n > 0 {
		if d.offences = append(d.offences, now); len(d.offences) >= n && now-d.offences[len(d.offences)-n] < 10 {
			d.banned, d.offences = span{now, d.ban.length}, nil
		}
	}
	return reply{kind: d.refusal, wait: []float64{0, d.period, next}[d.hint]}
}

// room returns how many requests would be accepted, how long it is until one more
// will be, and the reset that is to be announced.
func (d *downstream) room(now float64) (room, next, reset float64) {
	scale := 1.0
	if (span{d.halves, d.halves}).has(now) {
		scale = 0.5
	}
	limit := d.limit * scale
	switch d.kind {
	case unlimited:
		return 1, 0, 0
	case atOnce:
		return limit - float64(d.busy), d.latency, 0
	case tokenBucket:
		rate := limit / d.period
		d.tokens, d.filled = min(max(1, d.burst*scale), d.tokens+(now-d.filled)*rate), now
		return d.tokens, (1 - d.tokens) / rate, (d.burst - d.tokens + 1) / rate
	}
	if passed := math.Floor((now - d.opened) / d.period); passed >= 1 {
		if d.before, d.count = d.count, 0; passed > 1 {
			d.before = 0
		}
		if d.opened += passed * d.period; d.kind == lazyWindow {
			d.opened = now
		}
	}
	reset = d.opened + d.period - now
	if d.kind == fixedWindow || d.kind == lazyWindow {
		return limit - d.count, reset, reset
	}
	return limit - d.count - d.before*reset/d.period, d.period / limit, reset
}

// work returns how long an accepted request takes.
func (d *downstream) work() float64 {
	return d.latency * math.Exp(d.jitter*d.rng.NormFloat64()-d.jitter*d.jitter/2)
}
