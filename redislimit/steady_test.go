package redislimit_test

import (
	"context"
	_ "embed"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/atmost/atmost"
	"github.com/atmost/atmost/redislimit"
)

// bothWays is a script that runs its argument, and if steady.lua answers, runs it
// without that on a copy of the hash, and counts whether the two agree.
//
//go:embed testdata/both-ways.lua
var bothWays string

func (f *fleet) comparing(limit int, opts ...atmost.Option) *atmost.Limiter {
	var once sync.Once
	var wrapped string
	wrap := func(script string) {
		for from, to := range map[string]string{
			"redis.pcall('TIME')": "fixedTime",
			"if #ARGV == 21 and":  "if steady and #ARGV == 21 and",
			"    if grants then":  "    if grants then answered = true",
		} {
			equal(f.t, "places that say "+from, strings.Count(script, from), 1) // or it may be compared with itself
			script = strings.Replace(script, from, to, 1)
		}
		wrapped = strings.Replace(bothWays, "-- SCRIPT", script, 1)
	}
	client := &rewriter{Client: f.Client, rewrite: func(script string, args []any) (string, []any) {
		once.Do(func() { wrap(script) })
		return wrapped, args
	}}
	return atmost.New(limit, append(opts, atmost.Shared(redislimit.New(client, name, redislimit.Lease(f.lease))))...)
}

func TestSteadyRequestsAreAnsweredAsAnyOther(t *testing.T) {
	t.Parallel()
	for seed, c := range []struct{ limit, limiters, callers int }{{1, 1, 1}, {9, 2, 3}, {2, 1, 5}, {6, 3, 5}, {5, 3, 4}, {5, 4, 4}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			f := newFleet(t, longLease)
			var callers sync.WaitGroup
			for i := range c.limiters {
				join := f.comparing
				if i == 3 { // its records are read too
					join = f.oldLimiter
				}
				l := join(c.limit, atmost.PerKey(2))
				for j := range c.callers {
					random := rand.New(rand.NewPCG(uint64(seed), uint64(i<<8+j)))
					callers.Go(func() {
						for range 300 / c.limiters / c.callers {
							mostlyPlainTask(t, l, c.limit, random)
						}
					})
				}
			}
			callers.Wait()
			equal(t, "the difference", f.Client.Get(bg, "difference").Val(), "")
			agreed, _ := f.Client.Get(bg, "agreed").Int()
			atLeast(t, "steady requests", agreed, 1)
		})
	}
}

func mostlyPlainTask(t *testing.T, l *atmost.Limiter, limit int, random *rand.Rand) {
	ctx, cancel := context.WithCancel(patient(t))
	defer cancel()
	var opts []atmost.TaskOption
	trait, length := random.IntN(100), time.Duration(random.IntN(3))*time.Millisecond
	switch trait {
	case 0:
		opts = append(opts, atmost.Weight(min(limit, 2)))
	case 1:
		opts = append(opts, atmost.Key("k"))
	case 2:
		opts = append(opts, atmost.NoWait())
	case 3:
		time.AfterFunc(length, cancel)
	case 4:
		l.SetLimit(limit + random.IntN(3))
	}
	err := l.Do(ctx, func(ctx context.Context) error {
		switch time.Sleep(length); trait {
		case 5:
			return atmost.Yield(ctx, succeed)
		case 6:
			return atmost.Throttled(nil, length)
		}
		return nil
	}, opts...)
	if err != nil && trait != 2 && trait != 3 && trait != 6 {
		t.Error(err)
	}
}
