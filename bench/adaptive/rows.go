package main

import (
	"math/rand/v2"
	"time"
)

const trip = 100 * ms

var (
	// Here the round trip is spent inside the server, so that no client can beat the ideal.
	tenAtOnce = limit{atOnce: 10, latency: trip, slowRefusals: true}
	bucket    = limit{rate: 50, burst: 25}
)

func (l limit) refusing(status int) limit { l.status = status; return l }

func (l limit) naming() limit { l.retryAfter = true; return l }

func (l limit) blocking(strikes, status int, d time.Duration) limit {
	l.strikes, l.blockStatus, l.block = strikes, status, d
	return l
}

func adjacent(first, n int) func(int) bool {
	return func(i int) bool { return first <= i && i < first+n }
}

func scattered(percent int) func(int) bool {
	order := rand.New(rand.NewPCG(1, 1)).Perm(1000)
	return func(i int) bool { return order[i%1000] < 10*percent }
}

var troubleRows = []row{
	{name: "Unreachable for 2 s; 10 at once", items: 1500, limit: tenAtOnce, outage: 2 * sec, goal: goal{times: 1.4, plus: 2 * sec}},
	{name: "Unreachable for 10 s; 50/s", items: 1000, trip: trip, limit: bucket, outage: 10 * sec, goal: goal{times: 1.4, plus: 10 * sec}},
	{name: "Unreachable for 60 s; 10 at once", items: 1500, limit: tenAtOnce, outage: 60 * sec, goal: goal{times: 1.4, plus: 60 * sec}},

	{name: "Above 10 at once, 500", items: 1500, limit: tenAtOnce.refusing(500), goal: goal{times: 1.5, refusals: 5}},
	{name: "Above 10 at once, 502", items: 1000, trip: trip, limit: limit{atOnce: 10, latency: 100 * ms, status: 502}, goal: goal{times: 1.5, refusals: 5}},
	{name: "Above 10 at once, a reset", items: 1500, limit: tenAtOnce.refusing(statusReset), goal: goal{times: 1.5, refusals: 5}},

	{name: "20 adjacent items get 503; 10 at once", items: 1000, limit: tenAtOnce, bad: badItems{adjacent(300, 20), 503, ""}, goal: goal{times: 1, plus: 10 * sec}},
	{name: "100 adjacent items get 503; 50/s", items: 1000, trip: trip, limit: bucket, bad: badItems{adjacent(300, 100), 503, ""}, goal: goal{times: 1, plus: 10 * sec}},
	{name: "100 adjacent items get 503, first in the list", items: 1000, limit: tenAtOnce, bad: badItems{adjacent(0, 100), 503, ""}, goal: goal{times: 1, plus: 10 * sec}},

	{name: "1% of items get 503; 50/s", items: 1000, trip: trip, limit: bucket, bad: badItems{scattered(1), 503, ""}, goal: goal{times: 1.5}},
	{name: "10% of items get 429; 50/s", items: 1000, trip: trip, limit: bucket, bad: badItems{scattered(10), 429, ""}, goal: goal{times: 1.5}},
	{name: "10% of items get 503; 10 at once", items: 1500, limit: tenAtOnce, bad: badItems{scattered(10), 503, ""}, goal: goal{times: 1.5}},
	{name: "1% of items get 429, `Retry-After: 1`; 10 at once", items: 1500, limit: tenAtOnce.naming(), bad: badItems{scattered(1), 429, "1"}, goal: goal{times: 1.5}},
	{name: "10% of items get 503, `Retry-After: 1`; 50/s", items: 1000, trip: trip, limit: bucket.naming(), bad: badItems{scattered(10), 503, "1"}, goal: goal{times: 1.5}},
	// Each bad item takes two of the limit's turns before it goes to the back, so 1.9x is the least.
	{name: "30% of items get 500; 50/s", items: 1000, trip: trip, limit: bucket, bad: badItems{scattered(30), 500, ""}, goal: goal{times: 3}},
	{name: "30% of items get 503; 10 at once", items: 1500, limit: tenAtOnce, bad: badItems{scattered(30), 503, ""}, goal: goal{times: 3}},

	{name: "One item says `Retry-After: 600`; 50/s", items: 1000, trip: trip, limit: bucket, bad: badItems{adjacent(140, 1), 429, "600"}, goal: goal{times: 1.3}},
	{name: "One item says `Retry-After: 7200`; 10 at once", items: 1000, limit: tenAtOnce, bad: badItems{adjacent(140, 1), 503, "7200"}, goal: goal{times: 1.3}},
	{name: "One item, alone on its host, gets 503", items: 501, limit: tenAtOnce, hosts: badApart, bad: badItems{adjacent(500, 1), 503, ""}, goal: goal{times: 1, plus: 15 * sec, ends: 20 * sec}},

	{name: "A refusal earns a 10 s block", items: 1000, trip: trip, limit: bucket.blocking(1, 429, 10*sec), goal: goal{times: 2.5}},
	{name: "A refusal earns a 10 s block, named", items: 1000, trip: trip, limit: bucket.naming().blocking(1, 429, 10*sec), goal: goal{times: 2.5}},
	{name: "5 refusals earn a 10 s block", items: 1000, trip: trip, limit: bucket.blocking(5, 429, 10*sec), goal: goal{times: 2.5}},
	{name: "5 refusals earn a 10 s block, named", items: 1000, trip: trip, limit: bucket.naming().blocking(5, 429, 10*sec), goal: goal{times: 2.5}},
	{name: "3 refusals earn a 15 s ban with 403", items: 600, trip: trip, limit: bucket.blocking(3, 403, 15*sec)},

	{name: "A third of 300 hosts hang, mixed", items: 1500, trip: trip, hosts: hanging(300, func(i int) int { return i % 300 }), bad: badItems{has: func(i int) bool { return i%3 == 0 }}, goal: goal{plus: 20 * sec, ends: 240 * sec}},
	{name: "A third of 300 hosts hang, sorted", items: 1500, trip: trip, hosts: hanging(300, func(i int) int { return i / 5 }), bad: badItems{has: func(i int) bool { return i/5%3 == 0 }}, goal: goal{plus: 20 * sec, ends: 240 * sec}},

	{name: "100 hosts redirect to one; 50/s", items: 1000, trip: trip, limit: bucket, hosts: redirectors(100, alone), goal: goal{refusals: 5}},
	{name: "One of a redirector's two targets gets 503; 10 at once", items: 1000, limit: tenAtOnce, hosts: redirectors(1, badApart), bad: badItems{scattered(50), 503, ""}, goal: goal{refusals: 5}},
	{name: "One of a redirector's two targets is unreachable; 10 at once", items: 1000, limit: tenAtOnce, hosts: redirectors(1, badUnreachable), bad: badItems{has: scattered(50)}, goal: goal{refusals: 5}},

	{name: "throttled, 50/s, burst 10", items: 1000, trip: trip, limit: limit{rate: 50, by: gcra(10)}, goal: goal{times: 1.3}},
	{name: "throttled, 50/s, burst 10, quota headers removed", items: 1000, trip: trip, limit: limit{rate: 50, by: withoutQuota(gcra(10))}, goal: goal{times: 1.3}},
	{name: "throttled, 50/s, burst 5", items: 1000, trip: trip, limit: limit{rate: 50, by: gcra(5)}, goal: goal{times: 1.3}},
	{name: "throttled, 100/s, burst 10", items: 1500, trip: trip, limit: limit{rate: 100, by: gcra(10)}, goal: goal{times: 1.3}},
	{name: "throttled, 50/s, burst 50", items: 1000, trip: trip, limit: limit{rate: 50, by: gcra(50)}, goal: goal{times: 1.3}},
	{name: "express-rate-limit, 50 in 1 s", items: 1000, trip: trip, limit: limit{rate: 50, by: express(sec)}, goal: goal{times: 1.3}},
	{name: "express-rate-limit, 50 in 1 s, quota headers removed", items: 1000, trip: trip, limit: limit{rate: 50, by: withoutQuota(express(sec))}, goal: goal{times: 1.3}},
	{name: "express-rate-limit, 250 in 5 s", items: 1500, trip: trip, limit: limit{rate: 50, by: express(5 * sec)}, goal: goal{times: 1.3}},

	{name: "HAProxy `http_req_rate`, 50 in 1 s", items: 1000, trip: trip, limit: limit{rate: 50, by: haproxy(sec)}, goal: goal{times: 1.3, refusals: 8}},
	{name: "HAProxy `http_req_rate`, 500 in 10 s", items: 1500, trip: trip, limit: limit{rate: 50, by: haproxy(10 * sec)}, goal: goal{times: 1.3, refusals: 8}},
	{name: "httprate, 50 in 1 s", items: 1000, trip: trip, limit: limit{rate: 50, by: slidingWindow(sec)}, goal: goal{times: 1.3, refusals: 8}},
	{name: "httprate, 250 in 5 s", items: 1500, trip: trip, limit: limit{rate: 50, by: slidingWindow(5 * sec)}, goal: goal{times: 1.3, refusals: 8}},
	{name: "nginx `limit_req` 20/s, no burst", items: 500, trip: trip, limit: limit{rate: 20, by: nginx("limit_req zone=req;")}, goal: goal{times: 1.6}},

	{name: "3 processes, shared; 10 at once", items: 1500, processes: 3, limit: tenAtOnce, goal: goal{times: 1.3}},
	{name: "3 processes, shared; 10 at once, `Retry-After: 1`", items: 1500, processes: 3, limit: tenAtOnce.naming(), goal: goal{times: 1.3}},
	{name: "3 processes, shared; 50/s", items: 1000, trip: trip, processes: 3, limit: bucket, goal: goal{times: 1.3}},
	{name: "3 processes, shared; 50/s, `Retry-After: 1`", items: 1000, trip: trip, processes: 3, limit: bucket.naming(), goal: goal{times: 1.3}},
}

var (
	atOnceGoal    = goal{times: 1.25, refusals: 3}
	rateGoal      = goal{times: 1.3, refusals: 3}
	announcedGoal = goal{times: 1.1, refusals: 0.5}
	changingGoal  = goal{times: 1.4, refusals: 5}
)

var cleanRows = []row{
	{name: "8 at once, `Retry-After: 1`", items: 800, limit: limit{latency: 100 * ms, atOnce: 8, retryAfter: true}, goal: atOnceGoal},
	{name: "2 at once, 503, `Retry-After: 1`", items: 500, limit: limit{latency: 50 * ms, atOnce: 2, status: 503, retryAfter: true}, goal: atOnceGoal},
	{name: "20 at once", items: 2000, limit: limit{latency: 100 * ms, atOnce: 20}, goal: atOnceGoal},
	{name: "50 at once, `Retry-After: 1`", items: 5000, limit: limit{latency: 100 * ms, atOnce: 50, retryAfter: true}, goal: atOnceGoal},
	{name: "20/s, bucket of 20", items: 500, limit: limit{latency: 20 * ms, rate: 20, burst: 20}, goal: rateGoal},
	{name: "100/s, bucket of 50, `Retry-After: 1`", items: 1500, limit: limit{latency: 50 * ms, rate: 100, burst: 50, retryAfter: true}, goal: rateGoal, plotted: true},
	{name: "100/s, bucket of 10, `Retry-After: 1`", items: 1500, limit: limit{latency: 20 * ms, rate: 100, burst: 10, retryAfter: true}, goal: rateGoal},
	{name: "50/s, fixed window", items: 750, limit: limit{latency: 100 * ms, rate: 50}, goal: rateGoal},
	{name: "500/s, fixed window, `Retry-After: 1`", items: 7500, limit: limit{latency: 20 * ms, rate: 500, retryAfter: true}, goal: rateGoal},
	{name: "100/s, announced", items: 1500, limit: limit{latency: 50 * ms, rate: 100, retryAfter: true, announces: true}, goal: announcedGoal},
	{name: "16, 8, 16 at once, `Retry-After: 1`", items: 4000, limit: limit{latency: 100 * ms, atOnce: 16, retryAfter: true, halves: true}, goal: changingGoal, plotted: true},
	{name: "100, 50, 100/s, bucket of 50", items: 2500, limit: limit{latency: 50 * ms, rate: 100, burst: 50, halves: true}, goal: changingGoal},
	{name: "nginx `limit_conn 10`", items: 1000, limit: limit{latency: 100 * ms, atOnce: 10, by: nginx("limit_conn conn 10;")}, goal: atOnceGoal},
	{name: "nginx `limit_req` 100/s, `burst=20 nodelay`", items: 1500, limit: limit{latency: 20 * ms, rate: 100, by: nginx("limit_req zone=req burst=20 nodelay;")}, goal: rateGoal},
	{name: "nginx `limit_req` 50/s, no burst", items: 750, limit: limit{latency: 20 * ms, rate: 50, by: nginx("limit_req zone=req;")}, goal: rateGoal},
}

// allRows has each clean row at each round trip, with fewer items where that keeps its ideal time.
func allRows() []row {
	rows := troubleRows
	for _, near := range cleanRows {
		for _, trip := range []time.Duration{0, 100 * ms, 200 * ms} {
			r := near
			r.clean, r.trip, r.plotted = true, trip, near.plotted && trip == 0
			r.items = max(500, int(float64(r.items)*near.ideal().Seconds()/r.ideal().Seconds()))
			rows = append(rows, r)
		}
	}
	return rows
}
