package adaptive

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/atmost/atmost/internal/queue"
	"github.com/atmost/atmost/internal/rule"
	"github.com/atmost/atmost/internal/sched"
)

// This file is a discrete-event simulation of a job. It stands in for the engine,
// and drives the real rule through the real scheduler. Times are in seconds.

type scenario struct {
	server
	trip      float64 // there and back, for every reply
	items     int
	ahead     int // the most that are submitted and have not ended; 0 for all
	ideal     float64
	excused   float64 // time that is not held against the job
	hosts     int
	hung      int // of the hosts, one in this many never answers
	slots     int
	processes int
	shared    bool // the rule is told that there may be several
	bad       badItems
	once      bool // an item that faults cannot be repeated, as with a POST
	seed      uint64
}

// badItems are refused whatever the load, after they have counted against the limit.
type badItems struct {
	share       float64 // at random
	from, count int     // and in a run
	spares      int     // one in this many of the run is healthy
	kind        rule.Kind
	wait        float64
	takes       float64 // to be refused, as if it hung
}

func (b *badItems) inRun(i int) bool {
	return i >= b.from && i < b.from+b.count && (b.spares == 0 || i%b.spares != 0)
}

const (
	simCeiling = 64
	simRetries = 3
	simTimeout = 60
)

// An item is a task, and its attempt.
type item struct {
	task    sched.Task[item]
	event   queue.Entry[item]
	next    func(*item)
	client  *sched.Scheduler[item]
	host    *downstream
	key     string
	index   int
	healthy bool
	hangs   bool
	seen    bool
	backoff rule.Backoff
	reply   reply
}

type simResult struct {
	slowdown float64 // time to the last healthy item, over the ideal
	refusals float64 // of healthy items, for each item
	lost     int     // healthy items
	badTries float64 // for each bad item
	probes   int
	last     float64 // when the last healthy item ended
	end      float64 // and the last of all
}

type simulation struct {
	scenario
	simResult
	rng     *rand.Rand
	now     float64
	agenda  queue.Priority[item]
	clients []*sched.Scheduler[item]
	all     []item
	unread  []item
	running int
	left    int
	healthy int
}

func (sc scenario) simulate() simResult {
	s := &simulation{scenario: sc, rng: rand.New(rand.NewPCG(sc.seed, 1)), all: make([]item, sc.items), left: sc.items}
	config := Defaults
	for range s.processes {
		c := new(sched.Scheduler[item])
		c.Init(sched.Limits{Slots: s.slots, PerKey: simCeiling, KeyRules: func() []rule.Rule { return []rule.Rule{New(&config, s.shared)} }})
		s.clients = append(s.clients, c)
	}
	hosts := make([]downstream, s.hosts)
	for i := range hosts {
		hosts[i] = downstream{server: s.server, rng: s.rng, tokens: s.burst, opened: -(1 + s.phase) * s.period}
	}
	s.advance(0)
	s.unread = s.all
	for _, c := range s.clients[1:] { // processes do not start together
		c.PauseKey("0", seconds(0.1*s.rng.Float64()))
	}
	for i := range s.all {
		it, host := &s.all[i], s.rng.IntN(s.hosts)
		it.index, it.client, it.host, it.key = i, s.clients[i%s.processes], &hosts[host], strconv.Itoa(host)
		it.hangs = s.hung > 0 && host%s.hung == 0
		it.healthy = !it.hangs && s.rng.Float64() >= s.bad.share && !s.bad.inRun(i)
		if it.healthy {
			s.healthy++
		}
		it.backoff = rule.Backoff{First: 100 * time.Millisecond, Longest: 30 * time.Second}
		it.task.Init(it, 1, 0, 0)
	}
	for range cmp.Or(s.ahead, s.items) {
		s.submit()
	}
	for steps := 0; s.left > 0; {
		wake := s.dispatch()
		if it := s.agenda.First(); it != nil && time.Duration(it.event.Order).Seconds() <= wake {
			it.event.Leave()
			s.advance(time.Duration(it.event.Order).Seconds())
			it.next(it)
		} else if s.advance(wake); math.IsInf(wake, 1) {
			panic("the job is stuck")
		}
		if steps++; steps > 1000*(s.items+10) || s.now > 1e5+30*s.ideal {
			panic(fmt.Sprintf("the job never ends, at %.1f s: %+v", s.now, s.scenario))
		}
	}
	if s.hung == 0 && s.healthy > 0 {
		s.ideal *= float64(s.healthy) / float64(s.items)
	}
	s.slowdown, s.probes = (s.last-s.excused)/s.ideal, hosts[0].probes
	s.refusals, s.badTries = s.refusals/float64(s.items), s.badTries/float64(max(s.items-s.healthy, 1))
	return s.simResult
}

func (s *simulation) submit() {
	if len(s.unread) > 0 {
		it := &s.unread[0]
		s.unread = s.unread[1:]
		it.client.Add(&it.task, it.key)
		it.client.Enqueue(&it.task)
	}
}

func (s *simulation) advance(now float64) {
	s.now = now
	for _, c := range s.clients {
		c.SetTime(seconds(now) + 1)
	}
}

// dispatch starts all that may start, and returns when a timer will next ring.
func (s *simulation) dispatch() float64 {
	wake := math.Inf(1)
	for _, c := range s.clients {
		c.Wake(func(*sched.Task[item]) {})
		for t := c.Next(); t != nil; t = c.Next() {
			c.SetElsewhere(s.running - c.Counts().Running)
			s.running++
			c.Admit(t)
			c.Start(t)
			s.after(s.oneWay(), t.Owner, s.arrive)
		}
		if at := c.WakeAt(); at != 0 { // timers are late
			wake = min(wake, at.Seconds()+1e-6+s.rng.Float64()*800e-6)
		}
	}
	return wake
}

// oneWay varies a little, and now and then a busy machine stalls.
func (s *simulation) oneWay() float64 {
	if s.trip > 0 && s.rng.IntN(300) == 0 {
		return s.trip/2 + 0.005 + 0.025*s.rng.Float64()
	}

	return (s.trip/2)*(0.97+0.06*s.rng.Float64()) + 50e-6*(1+s.rng.Float64())
}

func (s *simulation) after(d float64, it *item, next func(*item)) {
	it.event.Order, it.next = int64(seconds(s.now+d)), next
	s.agenda.Push(&it.event, it)
}

func (s *simulation) arrive(it *item) {
	if it.hangs {
		it.reply = reply{kind: rule.Faulted}
		s.after(simTimeout, it, s.finish)
		return
	}
	it.reply = it.host.receive(s.now)
	if s.cold && !it.seen {
		it.reply, it.seen = reply{kind: s.refusal}, true
	}
	accepted := it.reply.kind == rule.Answered
	if accepted && !it.healthy {
		it.reply = reply{kind: s.bad.kind, wait: s.bad.wait}
	}
	switch {
	case accepted && !it.healthy && s.bad.takes > 0:
		s.after(s.bad.takes, it, s.finish)
	case accepted && (it.healthy || s.slowErrors):
		it.host.busy++
		s.after(it.host.work(), it, s.serve)
	case s.slowErrors:
		s.after(it.host.work()+s.oneWay(), it, s.finish)
	default:
		s.after(s.oneWay(), it, s.finish)
	}
}

func (s *simulation) serve(it *item) {
	it.host.busy--
	s.after(s.oneWay(), it, s.finish)
}

func (s *simulation) finish(it *item) {
	c, r, key := it.client, it.reply, it.task.Key()
	s.running--
	if r.announces {
		c.Report(&it.task, &rule.Outcome{Kind: rule.Announced, Remaining: r.remaining, Wait: seconds(r.reset)})
	}
	if r.kind != rule.Refused {
		r.wait = 0
	}
	final := s.once && r.kind == rule.Faulted
	v := c.Report(&it.task, &rule.Outcome{Kind: r.kind, Wait: seconds(r.wait), Backoff: it.backoff, Final: final})
	if r.kind != rule.Answered && it.healthy {
		s.refusals++
	} else if !it.healthy {
		s.badTries++
	}
	for _, other := range s.clients {
		if v.Pause > 0 && other != c {
			other.PauseKey(key, seconds(s.now)+v.Pause)
		}
	}
	for i := 0; v.GiveUp != nil && i < len(s.all); i++ {
		if o := &s.all[i]; o.client == c && o.host == it.host && o.task.Waiting() && !o.task.Spared(&v) {
			c.Remove(&o.task)
			s.settle(o, false)
		}
	}
	it.backoff.Spent = max(it.backoff.Spent, v.Spent)
	if r.kind == rule.Answered || final || v.Final || !v.Free && it.backoff.Spent >= simRetries || c.GaveUp(key) != nil {
		s.settle(it, r.kind == rule.Answered)
		return
	}
	if !v.Free {
		it.backoff.Spent++
	}
	it.task.SetDue(seconds(s.now) + v.Delay)
	c.Enqueue(&it.task)
}

func (s *simulation) settle(it *item, ok bool) {
	it.client.Forget(&it.task)
	s.left--
	s.submit()
	if s.end = s.now; it.healthy {
		if s.last = s.now; !ok {
			s.lost++
		}
	}
}
