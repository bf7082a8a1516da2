//go:build unix

package main

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/atmost/atmost"
	"github.com/atmost/atmost/redislimit"
)

// A plan is what each process of one timing does.
type plan struct {
	Addr       string
	Contestant string
	Limit      int
	Limiters   int           // if not 0, each stands for a process of a larger fleet
	Callers    int           // of each limiter; each runs task after task
	Length     time.Duration // of a task
	Keys       int           // if not 0, tasks take turns among so many, at 2 a key
}

var ctx = context.Background()

// work follows a plan until standard input ends. For each line there it prints
// how many tasks it has run, the nanoseconds that they took, and its microseconds of CPU time.
func work(text string) {
	var p plan
	check(json.Unmarshal([]byte(text), &p))
	var tasks, busy atomic.Int64
	task := func(context.Context) error {
		if p.Length > 0 {
			began := time.Now()
			time.Sleep(p.Length)
			busy.Add(int64(time.Since(began)))
		}
		tasks.Add(1)
		return nil
	}
	client := redis.NewClient(&redis.Options{Addr: p.Addr, PoolSize: max(p.Callers, p.Limiters)})
	for range max(p.Limiters, 1) {
		do := withSemaphore(client, p, task)
		if p.Contestant == ours {
			do = withAtmost(client, p, task)
		}
		for range p.Callers {
			go func() {
				for {
					check(do())
				}
			}()
		}
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		fmt.Println(tasks.Load(), busy.Load(), cpuTime().Microseconds())
	}
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func withAtmost(client *redis.Client, p plan, task func(context.Context) error) func() error {
	shared := atmost.Shared(redislimit.New(client, "bench"))
	if p.Keys == 0 {
		l := atmost.New(p.Limit, shared)
		return func() error { return l.Do(ctx, task) }
	}
	l := atmost.New(p.Limit, shared, atmost.PerKey(2))
	var turn atomic.Int64
	turn.Store(int64(os.Getpid()) * 7919)
	return func() error { return l.Do(ctx, task, atmost.Key(strconv.Itoa(int(turn.Add(1))%p.Keys))) }
}

// The baseline is the usual semaphore: a sorted set of holders, by the end of
// their lease. It has no line and no renewal, so a refused caller tries again
// after a short sleep.
var (
	acquire = redis.NewScript(`
		local time = redis.call('TIME')
		local now = time[1] * 1000 + math.floor(time[2] / 1000)
		redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now)
		if redis.call('ZCARD', KEYS[1]) >= tonumber(ARGV[2]) then return 0 end
		redis.call('ZADD', KEYS[1], now + 15000, ARGV[1])
		return 1`)
	release = redis.NewScript(`return redis.call('ZREM', KEYS[1], ARGV[1])`)
)

const pollEvery = 5 * time.Millisecond

func withSemaphore(client *redis.Client, p plan, task func(context.Context) error) func() error {
	keys, process := []string{"bench"}, rand.Text()
	var serial atomic.Int64
	return func() error {
		id := process + strconv.FormatInt(serial.Add(1), 10)
		for {
			if granted, err := acquire.Run(ctx, client, keys, id, p.Limit).Bool(); err != nil {
				return err
			} else if granted {
				break
			}
			time.Sleep(pollEvery)
		}
		check(task(ctx))
		return release.Run(ctx, client, keys, id).Err()
	}
}
