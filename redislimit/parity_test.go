package redislimit_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/atmost/atmost"
	"github.com/atmost/atmost/backend"
	"github.com/atmost/atmost/redislimit"
)

// These tests take the same steps under the rules in Go and under those in Lua.

const budget = "to/kens; é" // with all that the wire uses to separate

func tokens(n int) atmost.TaskOption { return atmost.Cost(budget, n) }

func tokensPer(n int, per time.Duration) atmost.Rule { return atmost.Budget(budget, n, per) }

// A scene is limiters that have one limit, and a clock that only the test moves.
type scene struct {
	t        *testing.T
	limiters []*atmost.Limiter
	pass     func(time.Duration)
	settle   func() // has all limiters tell and hear everything
	slots    []atmost.Slot
	outcomes []byte // + for a start, - for ErrBusy, ! for ErrTooHeavy
}

// next returns each limiter in turn.
func (s *scene) next() *atmost.Limiter { return s.limiters[len(s.outcomes)%len(s.limiters)] }

// try starts a task, which holds its slot until end.
func (s *scene) try(key string, cost int) {
	opts := []atmost.TaskOption{atmost.NoWait(), atmost.Key(key)}
	if cost > 0 {
		opts = append(opts, tokens(cost))
	}
	slot, err := s.next().Acquire(bg, opts...)
	outcome := byte('+')
	switch {
	case errors.Is(err, atmost.ErrBusy):
		outcome = '-'
	case errors.Is(err, atmost.ErrTooHeavy):
		outcome = '!'
	default:
		must(s.t, err)
		s.slots = append(s.slots, slot)
	}
	s.outcomes = append(s.outcomes, outcome)
	s.settle()
}

// end ends the oldest task, which has spent so much, unless that is negative.
func (s *scene) end(spent int) {
	if len(s.slots) > 0 {
		atmost.Spent(s.slots[0].Context(), budget, spent)
		s.slots[0].Release()
		s.slots = s.slots[1:]
		s.settle()
	}
}

// spend has the oldest task say what it has spent, and run on.
func (s *scene) spend(n int) {
	if len(s.slots) > 0 {
		atmost.Spent(s.slots[0].Context(), budget, n)
		s.settle()
	}
}

func (s *scene) setKey(key string, n int, rules ...atmost.Rule) {
	s.next().SetKey(key, n, rules...)
	s.settle()
}

func (s *scene) resetKey(key string) {
	s.next().ResetKey(key)
	s.settle()
}

func (s *scene) setRules(rules ...atmost.Rule) {
	s.next().SetRules(rules...)
	s.settle()
}

func (s *scene) play(steps func(*scene)) string {
	steps(s)
	for len(s.slots) > 0 {
		s.end(-1)
	}
	return string(s.outcomes)
}

const sceneLimit = 100

func inGo(t *testing.T, opts []atmost.Option, steps func(*scene)) (outcomes string) {
	synctest.Test(t, func(t *testing.T) {
		s := scene{t: t, limiters: []*atmost.Limiter{atmost.New(sceneLimit, opts...)}, pass: time.Sleep, settle: synctest.Wait}
		outcomes = s.play(steps)
	})
	return outcomes
}

// A rewriter is a client that runs other scripts than it is asked to.
type rewriter struct {
	*redis.Client
	rewrite func(script string, args []any) (string, []any)
	script  atomic.Pointer[string]
}

func (c *rewriter) EvalSha(ctx context.Context, _ string, keys []string, args ...any) *redis.Cmd {
	if script := c.script.Load(); script != nil {
		return c.Eval(ctx, *script, keys, args...)
	}
	return c.Client.EvalSha(ctx, strings.Repeat("0", 40), keys, args...) // which is unknown
}

func (c *rewriter) Eval(ctx context.Context, script string, keys []string, args ...any) *redis.Cmd {
	c.script.Store(new(script))
	script, args = c.rewrite(script, args)
	return c.Client.Eval(ctx, script, keys, args...)
}

// A tap is a backend that lets the test wait for its member.
type tap struct {
	backend.Backend
	member backend.Member
	wake   func()
}

func (p *tap) Join(limits backend.Limits, wake func()) backend.Member {
	p.member, p.wake = p.Backend.Join(limits, wake), wake
	return p.member
}

// pass moves the clock of onClock, which otherwise stands still.
func (f *fleet) pass(d time.Duration) {
	must(f.t, f.Client.IncrBy(bg, "clock", d.Microseconds()).Err())
}

// onClock returns a backend whose scripts read the time from the key "clock".
func (f *fleet) onClock() backend.Backend {
	client := &rewriter{Client: f.Client, rewrite: func(script string, args []any) (string, []any) {
		return strings.Replace(script, "redis.pcall('TIME')", "{0, redis.call('GET', 'clock')}", 1), args
	}}
	return redislimit.New(client, name, redislimit.Lease(1000*time.Hour))
}

func (f *fleet) inLua(opts []atmost.Option, steps func(*scene)) string {
	must(f.t, f.Client.FlushAll(bg).Err())
	s := scene{t: f.t, pass: f.pass}
	s.pass(1e9 * time.Second)
	var taps []*tap
	for range 2 {
		p := &tap{Backend: f.onClock()}
		taps, s.limiters = append(taps, p), append(s.limiters, atmost.New(sceneLimit, append(opts, atmost.Shared(p))...))
	}
	s.settle = func() {
		for _, p := range taps {
			must(f.t, p.member.Flush(patient(f.t)))
		}
		for i, p := range taps {
			s.limiters[i].SetLimit(sceneLimit) // for the sake of a request
			must(f.t, p.member.Flush(patient(f.t)))
			p.wake()
		}
	}
	return s.play(steps)
}

func TestGoAndLuaKeepTheSameRules(t *testing.T) {
	f := newFleet(t, longLease)
	const minute = time.Minute
	hundred := []atmost.Option{tokensPer(100, minute)}
	for what, c := range map[string]struct {
		opts  []atmost.Option
		steps func(*scene)
		want  string
	}{
		"a budget slides": {hundred, func(s *scene) {
			s.try("", 60)
			s.pass(minute / 2)
			s.try("", 41)
			s.try("", 40)
			s.try("", 0)
			s.try("", 101)
			s.pass(minute/2 - time.Second)
			s.try("", 1)
			s.pass(time.Second)
			s.try("", 61)
			s.try("", 60)
		}, "+-++!--+"},
		"a refund is free at once": {hundred, func(s *scene) {
			s.try("", 100)
			s.pass(time.Second)
			s.end(30)
			s.try("", 71)
			s.try("", 70)
		}, "+-+"},
		"a late refund takes nothing from another's charge": {hundred, func(s *scene) {
			s.try("", 100)
			s.pass(minute)
			s.try("", 100)
			s.end(0)
			s.try("", 1)
		}, "++-"},
		"a debt counts from when it is known": {hundred, func(s *scene) {
			s.try("", 0)
			s.pass(minute / 2)
			s.end(150)
			s.pass(minute / 2)
			s.try("", 0)
			s.pass(minute / 2)
			s.try("", 100)
		}, "+-+"},
		"the latest Spent counts": {hundred, func(s *scene) {
			s.try("", 10)
			for _, n := range []int{60, 100, 0, 50, 20} {
				s.pass(time.Second)
				s.spend(n)
			}
			s.try("", 81)
			s.try("", 80)
		}, "+-+"},
		"the newest excess is refunded first": {[]atmost.Option{atmost.PerKey(9, tokensPer(100, minute))}, func(s *scene) {
			s.try("a", 10)
			s.pass(minute / 4)
			s.spend(40)
			s.pass(minute / 4)
			s.spend(100)
			s.end(30)
			s.pass(minute / 2)
			s.try("a", 81)
			s.pass(minute / 4)
			s.try("a", 100)
		}, "+-+"},
		"what was never charged is not refunded": {nil, func(s *scene) {
			s.try("a", 100)
			s.spend(150)
			s.pass(time.Second)
			s.setRules(tokensPer(100, minute))
			s.try("", 100)
			s.end(0)
			s.try("", 1)
		}, "++-"},
		"nor what was forgotten before a longer budget came": {hundred, func(s *scene) {
			s.try("", 100)
			s.pass(minute)
			s.try("", 100)
			s.setRules(tokensPer(100, time.Hour))
			s.end(0)
			s.try("", 1)
		}, "++-"},
		"a rule that comes back has not forgotten": {[]atmost.Option{tokensPer(100, minute), atmost.PerKey(9, atmost.Rate(1, minute))}, func(s *scene) {
			s.try("a", 100)
			s.setKey("a", 9)
			s.setRules()
			s.pass(time.Second)
			s.try("a", 500)
			s.end(40)
			s.end(-1)
			s.resetKey("a")
			s.setRules(tokensPer(100, minute))
			s.try("a", 0)
			s.try("", 61)
			s.try("", 60)
			s.pass(minute - time.Second)
			s.try("a", 0)
		}, "++--++"},
		"budgets and rates combine": {[]atmost.Option{tokensPer(10, minute), tokensPer(15, time.Hour), atmost.Rate(3, time.Hour)}, func(s *scene) {
			s.try("", 10)
			s.pass(minute)
			s.try("", 6)
			s.try("", 5)
			s.try("", 0)
			s.try("", 0)
		}, "+-++-"},
		"each key has its own": {[]atmost.Option{atmost.PerKey(9, atmost.Rate(2, minute), tokensPer(10, minute))}, func(s *scene) {
			s.try("a", 10)
			s.try("a", 1)
			s.try("b", 10)
			s.try("", 99)
			s.end(4)
			s.try("a", 6)
			s.try("a", 0)
			s.pass(minute)
			s.try("a", 10)
		}, "+-+++-+"},
		"SetKey replaces PerKey, until ResetKey": {[]atmost.Option{atmost.PerKey(1, atmost.Rate(1, minute))}, func(s *scene) {
			s.try("a b\n", 0)
			s.setKey("a b\n", 3, atmost.Rate(2, time.Hour))
			s.try("a b\n", 0)
			s.try("a b\n", 0)
			s.pass(2 * minute)
			s.try("a b\n", 0)
			s.resetKey("a b\n")
			s.try("a b\n", 0)
			s.end(-1)
			s.end(-1)
			s.try("a b\n", 0)
		}, "++---+"},
		"SetKey counts tasks that are running": {nil, func(s *scene) {
			s.try("a", 0)
			s.try("a", 0)
			s.setKey("a", 2)
			s.try("a", 0)
			s.try("b", 0)
			s.end(-1)
			s.try("a", 0)
		}, "++-++"},
		"SetRules counts what the old remembered": {hundred, func(s *scene) {
			s.try("", 80)
			s.setRules(tokensPer(90, time.Hour))
			s.try("", 91)
			s.pass(2 * minute)
			s.try("", 11)
			s.end(70)
			s.try("", 20)
			s.setRules()
			s.try("", 500)
		}, "+!-++"},
	} {
		equal(t, what+", in Go", inGo(t, c.opts, c.steps), c.want)
		equal(t, what+", in Lua", f.inLua(c.opts, c.steps), c.want)
	}
}

func TestGoAndLuaAgreeOnRandomSteps(t *testing.T) {
	f := newFleet(t, longLease)
	for seed := range uint64(4) {
		rules := func(random *rand.Rand) []atmost.Rule {
			return []atmost.Rule{atmost.Rate(2+random.IntN(5), 20*time.Second), tokensPer(20+random.IntN(40), time.Minute)}
		}
		random := rand.New(rand.NewPCG(seed, 0))
		opts := []atmost.Option{atmost.Rate(6, 15*time.Second), tokensPer(150, time.Minute), atmost.PerKey(3, rules(random)...)}
		steps := func(s *scene) {
			random := rand.New(rand.NewPCG(seed, 1))
			for range 150 {
				switch key, n := strings.Repeat("k", random.IntN(7)), random.IntN(20); {
				case n < 9:
					s.try(key, random.IntN(25))
				case n < 11:
					s.spend(random.IntN(40))
				case n < 14:
					s.end(random.IntN(25) - 3)
				case n < 18 || key == "":
					s.pass(time.Duration(random.IntN(20)) * time.Second)
				case n == 18:
					s.pass(time.Second) // a real server's clock moves between requests
					s.setKey(key, 1+random.IntN(4), rules(random)[:random.IntN(3)]...)
				default:
					s.pass(time.Second)
					s.resetKey(key)
				}
			}
		}
		equal(t, fmt.Sprint("the outcomes of seed ", seed), f.inLua(opts, steps), inGo(t, opts, steps))
	}
}
