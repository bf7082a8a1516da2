package adaptive

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/atmost/atmost/internal/rule"
)

var sweepSize = flag.Int("sweep", 12, "scenarios for each row of TestSweep")

// A draw makes one random scenario.
type draw struct {
	*rand.Rand
	*scenario
}

// within returns a number whose logarithm is uniform.
func (d draw) within(low, high float64) float64 { return between(low, high, d.Float64()) }

func oneOf[T any](d draw, of ...T) T { return of[d.IntN(len(of))] }

// A shape is part of what makes a scenario.
type shape func(draw)

func concurrency(d draw) {
	d.kind, d.limit, d.ideal = atOnce, math.Round(d.within(2, 50)), 10
	d.latency = max(d.latency, 0.02) // keeps the job small
}

func open(d draw) {
	d.kind, d.latency, d.jitter, d.ideal = unlimited, max(d.latency, 0.05), 2*d.jitter, 10
}

func window(d draw) { d.kind, d.limit, d.ideal = fixedWindow, 2*math.Round(d.within(10, 250)), 15 }

// bucketOf holds the tokens of between low and high seconds, and at least least.
func bucketOf(low, high, least float64) shape {
	return func(d draw) {
		window(d)
		d.kind, d.burst = tokenBucket, max(least, math.Round(d.limit*d.within(low, high)))
	}
}

var roomyBucket, tightBucket = bucketOf(0.2, 1, 10), bucketOf(0.02, 0.2, 2)

func anyRate(d draw) { oneOf(d, window, roomyBucket)(d) }

// modest is a limit under which a job of 500 to 1,500 items takes 10 s or more.
func modest(d draw) {
	if oneOf(d, concurrency, window, roomyBucket)(d); d.kind == atOnce {
		d.limit = math.Round(d.within(4, 16))
	} else {
		d.limit = math.Round(d.within(20, 100))
		d.burst = max(10, math.Round(d.limit*d.within(0.2, 1)))
	}
}

func sliding(kind limitKind) shape {
	return func(d draw) {
		d.kind, d.period = kind, oneOf(d, 1.0, 2, 5, 10)
		d.limit, d.ideal = math.Round(d.within(20, 100))*d.period, max(15, 3*d.period)
	}
}

func hints(of ...hint) shape { return func(d draw) { d.hint = oneOf(d, of...) } }

var anyHint, briefHints, longHint = hints(noHint, onePeriod, exactHint), hints(noHint, exactHint), hints(onePeriod)

func halving(d draw)   { d.halves, d.ideal, d.limit = 1, 30, 2*math.Ceil(d.limit/2) }
func announced(d draw) { d.announce = true }
func faulty(d draw)    { d.refusal = rule.Faulted }

// inServer spends the round trip in the server, where it counts against a limit at once.
func inServer(d draw) {
	d.latency, d.trip, d.jitter, d.slowErrors = d.trip, 0, oneOf(d, 0.005, 0.1), true
}

func aboutTen(d draw)      { d.kind, d.limit, d.ideal = atOnce, math.Round(d.within(6, 16)), 15 }
func nearby(d draw)        { d.trip = 0 }
func tenth(d draw)         { d.bad.share = 0.1 }
func maybeInServer(d draw) { oneOf(d, inServer, func(draw) {})(d) }
func fewAtOnce(d draw)     { d.kind, d.limit = atOnce, math.Round(d.within(1, 12)) }
func slower(d draw)        { d.limit, d.burst = math.Ceil(d.limit/8+10), math.Ceil(d.burst/8) }
func briefOutage(d draw)   { d.down = span{d.within(1, 3), d.within(2, 10)}; d.excused = d.down.length }

func modestBucket(d draw) {
	d.kind, d.limit, d.ideal = tokenBucket, math.Round(d.within(25, 100)), 18
	d.burst = math.Round(d.limit / 2)
}

func shared(d draw) { d.shared, d.processes, d.ideal = true, 3, 15 }

// posts are 800 items that cannot be repeated, on 16 slots.
func posts(d draw) {
	d.once, d.refusal, d.bad.kind, d.slots, d.items = true, rule.Faulted, rule.Faulted, 16, 800
	d.ideal = float64(d.items) / d.rate()
}

func rare(d draw) { d.flaky = d.within(0.0005, 0.02) }

// long jobs are read as they go, as by the commands.
func long(d draw) { d.items, d.ahead, d.ideal = 12_000, 1000, 12_000/d.rate() }

func slowCalls(d draw) { d.latency = d.within(2, 20); d.ideal = 20 * d.latency }

func perMinute(d draw) {
	d.limit = math.Round(d.within(60, min(600, 50*60/d.latency)))
	d.period, d.burst, d.ideal = 60, d.limit, 900
}

func fewAMinute(d draw) {
	d.limit, d.period, d.items = math.Round(d.within(3, 40)), 60, 300
	d.burst, d.ideal = oneOf(d, 1, d.limit), 300/d.rate()
}

func outage(d draw) { d.down = span{d.within(1, 8), d.within(2, 60)}; d.excused = d.down.length }

func badRun(low, high float64) shape {
	return func(d draw) {
		d.bad = badItems{from: oneOf(d, 0, 100, 300), count: int(d.within(low, high)), kind: rule.Refused, wait: oneOf(d, 0.0, 1)}
	}
}

func scattered(kind rule.Kind, waits ...float64) shape {
	return func(d draw) { d.bad = badItems{share: d.within(0.01, 0.1), kind: kind, wait: oneOf(d, waits...)} }
}

// manyBad sizes the job so that its ideal is one attempt for each item.
func manyBad(d draw) {
	d.bad = badItems{share: d.within(0.2, 0.5), kind: oneOf(d, rule.Refused, rule.Faulted), wait: oneOf(d, 0.0, 0, 1)}
	d.items, d.ideal = 1000, 1000/d.rate()/(1-d.bad.share)
}

func banning(kind rule.Kind) shape {
	return func(d draw) {
		anyRate(d)
		d.limit = math.Round(d.within(25, 75))
		d.burst, d.ideal, d.ban = max(10, math.Round(d.limit*d.within(0.2, 1))), 20, ban{oneOf(d, 1, 3, 10), 10, kind}
	}
}

// A goal is what is asked of a scenario. No healthy item may be lost in any.
type goal struct {
	slowdown float64
	plus     float64 // seconds
	refusals float64
	end      float64 // seconds, of the whole job; 0 for any
}

func within(slowdown, refusals float64) goal { return goal{slowdown: slowdown, refusals: refusals} }

func (g goal) String() string {
	text := fmt.Sprintf("%gx", g.slowdown)
	if g.plus > 0 {
		text += fmt.Sprintf(" + %g s", g.plus)
	}
	if g.refusals < 1 {
		text += fmt.Sprintf(", %g%%", 100*g.refusals)
	}
	if g.end > 0 {
		text += fmt.Sprintf(", ends in %g s", g.end)
	}
	return text
}

// miss returns how far r is from g, where up to 1 meets it.
func (g goal) miss(s *scenario, r simResult) float64 {
	miss := max((r.slowdown-g.plus/s.ideal)/g.slowdown, r.refusals/max(g.refusals, 1e-9))
	if g.end > 0 {
		miss = max(miss, r.end/g.end)
	}
	return miss
}

// shares are how many scenarios must meet the goal, in each sweep that has the row.
type shares []float64

// A sweepRow is a family of scenarios.
type sweepRow struct {
	name   string
	goal   goal
	shares shares
	shapes []shape
}

func row(name string, g goal, least shares, shapes ...shape) sweepRow {
	return sweepRow{name, g, least, shapes}
}

const sameWithWait = "the same, `Retry-After: 1`"

// Not every row meets its goal in every scenario. The shares are a little under
// what is reached, so that a loss shows.
var cleanRows = []sweepRow{
	row("2 to 50 at once", within(1.25, 0.03), shares{0.9, 0.9}, concurrency, briefHints),
	row(sameWithWait, within(1.25, 0.03), shares{0.9, 0.55}, concurrency, longHint),
	row("20 to 500/s, bucket of 0.2 to 1 s", within(1.3, 0.03), shares{0.9, 0.75}, roomyBucket, briefHints),
	row(sameWithWait, within(1.3, 0.03), shares{0.9, 0.75}, roomyBucket, longHint),
	row("20 to 500/s, bucket of 0.02 to 0.2 s", within(1.3, 0.03), shares{0.9, 0.8}, tightBucket, briefHints),
	row(sameWithWait, within(1.3, 0.03), shares{0.4, 0}, tightBucket, longHint),
	row("20 to 500/s, fixed window", within(1.3, 0.03), shares{0.85, 0.55}, window, briefHints),
	row(sameWithWait, within(1.3, 0.03), shares{0.85, 0.5}, window, longHint),
	row("Announced, fixed window", within(1.1, 0.005), shares{0.85, 0.55}, window, announced, anyHint),
	row("Announced, bucket of 1 s", within(1.1, 0.005), shares{0.8, 0.85}, bucketOf(1, 1, 1), announced, anyHint),
	row("At once; halves, then doubles", within(1.4, 0.05), shares{0.9, 0.85}, concurrency, halving, briefHints),
	row(sameWithWait, within(1.4, 0.05), shares{0.9, 0.75}, concurrency, halving, longHint),
	row("A rate; halves, then doubles", within(1.4, 0.05), shares{0.85, 0.8}, anyRate, halving, briefHints),
	row(sameWithWait, within(1.4, 0.05), shares{0.8, 0.4}, anyRate, halving, longHint),
	row("2 to 50 at once, 2 to 20 s a call", within(1.25, 0.03), shares{0.9, 0.8}, concurrency, slowCalls, anyHint),
	row("60 to 600 a minute, 2 to 20 s a call", within(1.3, 0.03), shares{0.75, 0.65}, anyRate, slowCalls, perMinute, briefHints),
	row("60 to 6,000 a minute, waits up to 60 s", within(1.3, 0.03), shares{0.7, 0.4}, window, anyHint, func(d draw) {
		d.period, d.limit, d.ideal = 60, math.Round(d.within(60, 6000)), 300
	}),
	row("No limit", within(1.25, 0), shares{0.9, 0.9}, open),
	row("No limit, 2 to 20% refused at random", within(2, 0.3), shares{0.8, 0.75}, open, func(d draw) { d.flaky, d.ideal = d.within(0.02, 0.2), 15 }),
}

var troubleRows = []sweepRow{
	row("Unreachable for 2 to 60 s", within(1.4, 1), shares{0.9}, oneOfShapes(open, concurrency), outage, faulty),
	row("The same under a rate, or with 503", within(1.4, 1), shares{0.75}, oneOfShapes(open, modest), outage, func(d draw) {
		if d.kind > atOnce && d.IntN(2) == 0 {
			faulty(d)
		}
	}),
	row("Errors above 4 to 30 at once", within(1.5, 0.05), shares{0.75}, concurrency, faulty, func(d draw) { d.limit = math.Round(d.within(4, 30)) }),
	row("0.5 to 10% errors at random", within(1.5, 0.15), shares{0.9}, open, faulty, func(d draw) { d.flaky = d.within(0.005, 0.1) }),
	row("20 to 100 adjacent bad items", goal{slowdown: 1, plus: 10, refusals: 1}, shares{0.9}, oneOfShapes(open, modest), anyHint, badRun(20, 100)),
	row("1 to 10% bad items, under a limit", within(1.5, 1), shares{0.9}, modest, anyHint, scattered(rule.Refused, 0)),
	row(sameWithWait, within(1.5, 1), shares{0.75}, modest, anyHint, scattered(rule.Refused, 1)),
	row("the same, `Retry-After` of 5 to 600", within(1.5, 1), shares{0.7}, modest, anyHint, scattered(rule.Refused, 5, 30, 600)),
	row("the same, with 500", within(1.5, 1), shares{0.85}, modest, anyHint, scattered(rule.Faulted, 0)),
	row("the same, with 403", within(1.5, 1), shares{0.85}, modest, anyHint, scattered(rule.Denied, 0)),
	row("One item says `Retry-After: 600` or `7200`", within(1.3, 1), shares{0.9}, oneOfShapes(open, modest), briefHints, badRun(1, 1), func(d draw) { d.bad.wait = oneOf(d, 600.0, 7200) }),
	row("One bad item, alone", goal{slowdown: 1, refusals: 1, end: 15}, shares{0.9}, badRun(1, 1), func(d draw) { d.items, d.bad.from, d.ideal = 1, 0, 1 }),
	row("1 to 10 refusals earn a 10 s block", within(2.5, 1), shares{0.85}, banning(rule.Refused), anyHint),
	row("the same, answered with 403", within(2.5, 1), shares{0.85}, banning(rule.Denied), anyHint),
	row("A third of 300 hosts hang; 256 slots", goal{slowdown: 20, refusals: 1, end: 240}, shares{0.9}, func(d draw) {
		d.items, d.hosts, d.hung, d.slots, d.ideal = 1500, 300, 3, 256, 1
	}),
	row("Announced, bucket of 0.02 to 3 s", within(1.3, 0.03), shares{0.7}, bucketOf(0.02, 3, 1), announced, anyHint, func(d draw) { d.limit, d.burst = d.limit/2+10, math.Ceil(d.burst/2) }),
	row("Announced, bucket of 6 to 12 at 50 to 100/s", within(1.1, 0.005), shares{0.9}, announced, longHint, func(d draw) {
		d.kind, d.limit, d.burst, d.ideal = tokenBucket, math.Round(d.within(50, 100)), math.Round(d.within(6, 12)), 15
	}),
	row("Announced, window with an epoch", within(1.3, 0.03), shares{0.8}, window, announced, longHint, func(d draw) {
		d.kind, d.epoch, d.period = lazyWindow, true, oneOf(d, 1.0, 1, 2, 5)
	}),
	row("Sliding count of 1 to 10 s, refusals too", within(1.3, 0.08), shares{0.5}, sliding(slidingCount)),
	row("Sliding window of 1 to 10 s", within(1.3, 0.08), shares{0.55}, sliding(slidingWindow), longHint, func(d draw) { d.announce = d.IntN(2) == 0 }),
	row("20/s, no burst", within(1.6, 1), shares{0.65}, func(d draw) { d.kind, d.limit, d.burst, d.ideal = tokenBucket, 20, 1, 25 }),
	row("3 processes", within(1.3, 1), shares{0.8}, modest, anyHint, shared),
	row("3 processes, 6 to 16 at once", within(1.3, 1), shares{0.9}, inServer, aboutTen, shared),
	row(sameWithWait, within(1.3, 1), shares{0.9}, inServer, aboutTen, longHint, shared),
	row("Slow errors above 6 to 16 at once", within(1.5, 0.05), shares{0.9}, inServer, aboutTen, faulty),
	row("10% bad items, 6 to 16 at once", within(1.5, 1), shares{0.5}, inServer, aboutTen, scattered(rule.Refused, 0), tenth),
	row("10% bad items, `Retry-After: 1`, a bucket", within(1.5, 1), shares{0.45}, modestBucket, longHint, scattered(rule.Refused, 1), tenth),
	row("20 to 50% bad items", goal{slowdown: 3, plus: 5, refusals: 1}, shares{0.75}, open, maybe(rare), manyBad),
	row("The same share, under a limit", goal{slowdown: 3, plus: 5, refusals: 0.25}, shares{0.75}, modest, briefHints, manyBad),
	row("3 to 40 a minute", within(1.3, 2), shares{0.75}, anyRate, briefHints, fewAMinute),
	row("Bad items, no round trip", goal{slowdown: 1.5, plus: 3, refusals: 1}, shares{0.75}, nearby, oneOfShapes(open, modest), anyHint, oneOfShapes(badRun(1, 100), scattered(rule.Refused, 0, 1))),
	row("50/s, no burst", within(1.6, 0.03), shares{0.4}, func(d draw) { d.kind, d.limit, d.burst, d.ideal = tokenBucket, 50, 1, 15 }),
	row("Every first attempt is refused", goal{slowdown: 3, plus: 12, refusals: 1.5}, shares{0.9}, nearby, open, func(d draw) { d.cold, d.ideal = true, 2 }),
	row("POSTs, 20 to 100 adjacent bad", goal{slowdown: 1, plus: 10, refusals: 1}, shares{0.85}, maybeInServer, badRun(20, 100), posts),
	row("POSTs, 1 to 10% bad", within(1.5, 1), shares{0.8}, maybeInServer, scattered(rule.Faulted, 0), posts),
	row("POSTs, 10 to 50% bad", within(2, 1), shares{0.25}, maybeInServer, posts, func(d draw) { d.bad.share = d.within(0.1, 0.5) }),
	row("POSTs, unreachable for 2 to 10 s", within(1.4, 0.05), shares{0.8}, maybeInServer, briefOutage, posts),
	row("POSTs, errors above 1 to 12 at once", within(1.5, 0.05), shares{0.9}, maybeInServer, fewAtOnce, posts),
	row("POSTs, errors above a rate", within(1.5, 0.05), shares{0.75}, oneOfShapes(window, roomyBucket, tightBucket), slower, posts),
	row("3 processes, a rate a minute, slow calls", within(1.3, 0.08), shares{0.65}, shared, anyRate, slowCalls, perMinute, anyHint),
	row("2 to 20% refused at random, slow calls", within(2, 0.3), shares{0.5}, open, slowCalls, func(d draw) { d.flaky = d.within(0.02, 0.2) }),
	row("A long job, 0.05 to 2% refused at random", within(1.5, 0.05), shares{0.9}, open, maybe(faulty), rare, long),
	row("The same long job under a limit", within(1.5, 0.05), shares{0.75}, modest, briefHints, maybe(faulty), rare, long),
	row("A long job, 1 to 10% bad, read 1,000 ahead", within(1.7, 0.05), shares{0.9}, oneOfShapes(open, modest), anyHint, oneOfShapes(scattered(rule.Refused, 0, 1), scattered(rule.Faulted, 0)), long),
	row("One process of a shared limit", within(1.3, 0.05), shares{0.65}, oneOfShapes(modest, tightBucket), anyHint, func(d draw) { d.shared = true }),
}

func oneOfShapes(of ...shape) shape { return func(d draw) { oneOf(d, of...)(d) } }

// scenario returns the row's scenario for a seed, with a round trip in the given range.
func (r *sweepRow) scenario(seed uint64, trips span) *scenario {
	s := &scenario{seed: seed, hosts: 1, slots: simCeiling, processes: 1}
	d := draw{rand.New(rand.NewPCG(seed, 7)), s}
	s.server = server{period: 1, phase: d.Float64(), refusal: rule.Refused, jitter: oneOf(d, 0, 0.1, 0.5)}
	s.latency, s.trip = d.within(oneOf(d, 0.005, 0.05), 0.11), trips.from+d.Float64()*trips.length
	for _, shape := range r.shapes {
		shape(d)
	}
	if s.items > 0 {
		return s
	}
	if d.IntN(2) == 0 { // the rest are as short as the goals allow
		s.ideal *= d.within(1, 2)
	}
	rate := s.rate()
	s.items = max(500, int(rate*s.ideal))
	s.ideal = float64(s.items) / rate
	s.halves *= s.ideal / 3
	return s
}

// rate returns the items a second of a client that is told the limit.
func (s *scenario) rate() float64 {
	rate := float64(min(s.slots, simCeiling)) / (s.latency + s.trip)
	if s.kind == atOnce {
		rate = s.limit / (s.latency + s.trip)
	} else if s.kind != unlimited {
		rate = min(rate, s.limit/s.period)
	}
	if s.halves > 0 {
		rate *= 5.0 / 6
	}
	return rate
}

var sweeps = []struct {
	name  string
	rows  []sweepRow
	trips span
	share int
}{
	{"near", cleanRows, span{}, 0},
	{"far", cleanRows, span{0, 0.2}, 1},
	{"trouble", troubleRows, span{0.05, 0.1}, 0},
}

// TestSweep holds the rule to its goals. With -v it prints its tables.
func TestSweep(t *testing.T) {
	for _, sweep := range sweeps {
		t.Run(sweep.name, func(t *testing.T) {
			var table strings.Builder
			for i, row := range sweep.rows {
				var slowdowns, refusals []float64
				met := 0
				for seed := range uint64(*sweepSize) {
					s := row.scenario(seed, sweep.trips)
					got := s.simulate()
					slowdowns, refusals = append(slowdowns, got.slowdown), append(refusals, 100*got.refusals)
					if row.goal.miss(s, got) <= 1 {
						met++
					}
					if got.lost > 0 && !s.once {
						t.Errorf("%s: %d healthy items were lost in %+v", row.name, got.lost, *s)
					}
					// A round may be on its way, and after that about one a second may follow.
					if most := simCeiling + 10 + s.down.length; s.down.length > 0 && float64(got.probes) > most {
						t.Errorf("%s: %d requests to a host that was down, in %+v", row.name, got.probes, *s)
					}
				}
				slices.Sort(slowdowns)
				slices.Sort(refusals)
				n := len(slowdowns)
				share := float64(met) / float64(n)
				fmt.Fprintf(&table, "| %s | %v | %.2fx | %.2fx | %.1f%% | %.1f%% | %.0f%% |\n",
					row.name, row.goal, slowdowns[n/2], slowdowns[n-1], refusals[n/2], refusals[n-1], 100*share)
				if want := row.shares[sweep.share]; share < want {
					t.Errorf("row %d, %s: %d of %d scenarios met the goal, want %.0f%%", i, row.name, met, n, 100*want)
				}
			}
			t.Logf("\n| Condition | Goal | Time, median | worst | Refusals, median | worst | Within the goal |\n| --- | --- | --: | --: | --: | --: | --: |\n%s", &table)
		})
	}
}

// Few scenarios went wrong here, but those by far, so this holds the worst of many.
func TestALongRunOfBadItemsDoesNotWearDownThePace(t *testing.T) {
	run := sweepRow{shapes: []shape{modestBucket, badRun(100, 200), func(d draw) {
		d.latency, d.bad.from, d.bad.wait = 0.001, 200+d.IntN(100), 0
	}}}
	for seed := range uint64(100) {
		s := run.scenario(seed, span{0.05, 0.1})
		if got := s.simulate(); got.last > 2*s.ideal || got.refusals > 0.1 || got.lost > 0 {
			t.Errorf("%+v in %+v", got, *s)
		}
	}
}

func maybe(of ...shape) shape {
	return func(d draw) {
		if d.IntN(2) == 0 {
			oneOf(d, of...)(d)
		}
	}
}

// mix has several kinds of trouble at once, and its outage may come as the job ends.
var mix = sweepRow{shapes: []shape{
	oneOfShapes(open, modest, modest, tightBucket), anyHint, maybe(inServer), maybe(faulty),
	maybe(scattered(rule.Faulted, 0), scattered(rule.Refused, 0, 1, 5, 30), badRun(20, 100)), maybe(outage),
	maybe(func(d draw) { d.flaky = d.within(0.01, 0.2) }, shared, announced),
	func(d draw) {
		if d.items, d.ideal = 1200, 1200/d.rate(); d.down.length > 0 {
			d.down.from = d.ideal * 1.3 * d.Float64()
		}
	},
}}

// badEnd is a job whose last few healthy items come after a run of bad ones.
var badEnd = sweepRow{shapes: []shape{oneOfShapes(open, modest), anyHint, badRun(20, 150), func(d draw) {
	d.items, d.ideal = 600, 600/d.rate()
	d.bad.from = d.items - d.bad.count - 1 - d.IntN(3)
}}}

// dearRun has a run of bad items of which few can be tried in two minutes, one after
// another. Healthy ones may be hidden in it.
var dearRun = sweepRow{shapes: []shape{oneOfShapes(open, modest), anyHint, func(d draw) {
	d.bad = oneOf(d, badItems{kind: rule.Refused, wait: oneOf(d, 1.0, 5, 30, 600)}, badItems{kind: rule.Faulted, takes: oneOf(d, 5.0, 60)})
	d.items, d.ideal, d.bad.count, d.bad.spares = 600, 600/d.rate(), int(d.within(20, 190)), oneOf(d, 0, 0, 10, 40)
	d.bad.from = d.items - d.bad.count - int(d.within(1, 400))
}}}

// deadEnd is a job of which all the rest is bad, so that what went to the back of the queue is hard to find.
var deadEnd = sweepRow{shapes: []shape{oneOfShapes(open, modest), anyHint, func(d draw) {
	d.bad = oneOf(d, badItems{kind: rule.Refused, wait: oneOf(d, 0.0, 1, 30, 600)}, badItems{kind: rule.Faulted, takes: oneOf(d, 5.0, 60)})
	d.items, d.ideal, d.bad.count = 1200, 1200/d.rate(), int(d.within(20, 600))
	d.bad.from = d.items - d.bad.count
}}}

// Losses and endless jobs are rare, so besides the first seeds this has those that have shown one.
func TestEveryJobEndsWithItsHealthyItems(t *testing.T) {
	check := func(row *sweepRow, seeds ...uint64) {
		for seed := range uint64(5 * *sweepSize) {
			seeds = append(seeds, seed)
		}
		for _, seed := range seeds {
			if s := row.scenario(seed, span{0, 0.15}); s.simulate().lost > 0 {
				t.Errorf("healthy items were lost in %+v", *s)
			}
		}
	}
	check(&mix, 378, 1046, 1249, 2010, 2223, 2491, 2663, 4565, 5429, 5490, 5622, 5704, 5861, 6359, 7517, 8385, 12592)
	check(&badEnd, 2688, 3379, 6000, 15365)
	check(&dearRun, 9895)
	check(&deadEnd, 4950)
	check(&sweepRow{shapes: []shape{anyRate, briefHints, fewAMinute, scattered(rule.Refused, 0, 30)}}, 6602, 6643, 7004, 19620)
	check(&sweepRow{shapes: []shape{oneOfShapes(open, modest), briefHints, maybe(faulty), maybe(rare), manyBad}})
}

// In each of these, random refusals or an outage come early, when little is known.
func TestEarlyTroubleDoesNotSetACrawl(t *testing.T) {
	for _, seed := range []uint64{71, 2240, 2713, 3459, 4851} {
		s := mix.scenario(seed, span{0, 0.15})
		if got := s.simulate(); got.last-s.excused > s.ideal+30 {
			t.Errorf("%+v in %+v", got, *s)
		}
	}
}
