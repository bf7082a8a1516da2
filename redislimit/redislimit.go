// Package redislimit keeps one limit for many processes, in Redis or Valkey.
//
//	l := atmost.New(8, atmost.Shared(redislimit.New(client, "billing-api")))
//
// The limit, weights, rates, budgets, each key's limits and the pauses of throttled
// keys then hold across all limiters that use the same name.
//
// A limiter has one lease on all its slots and places in line, and renews it
// while it has work. If it cannot, its running tasks' contexts are cancelled
// with [atmost.ErrLeaseLost] before the slots go to others. While the server is
// down nothing starts, and the Outage in [atmost.Stats] says why.
//
// Call [atmost.Limiter.Wait] before the program exits, or the last slots may
// stay taken until the lease ends. docs/shared.md has the rules, and says what
// a lease cannot guarantee.
//
// # Waiting
//
// A waiting limiter is woken by a message. Otherwise it calls only to renew its lease,
// when a rate lets it start, when another's lease may have ended, and every fifth of a
// lease during a pause. It stays subscribed until a second after its last task.
//
// A task that the limiter's own limit has room for waits for the server even if
// [atmost.MaxWaiting] is reached. One that costs more than another process's budget
// waits for a window to itself. One that is cancelled during an outage, on its way back
// from [atmost.Yield] or a nested wait, goes on as one that has lost its lease.
//
// A limiter that is in line hears of another's SetLimit, SetKey, ResetKey or SetRules at
// once, and others with their next request or renewal.
package redislimit

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/atmost/atmost/backend"
)

// DefaultLease applies unless [Lease] is given.
const DefaultLease = 15 * time.Second

const shortestLease = 100 * time.Millisecond

// A Backend is a named limit on a server, for [atmost.Shared].
// It is safe for concurrent use, and needs no closing.
type Backend struct {
	client redis.UniversalClient
	name   string
	key    string
	label  string // of this process, for Status
	lease  time.Duration

	reached atomic.Bool // the server has answered once
}

// An Option configures a [Backend].
type Option struct{ apply func(*Backend) }

// Lease sets how long the slots of a process that has died stay taken. A
// process renews five times in that period, and cancels its tasks when two
// thirds of it have passed since it sent the last renewal that succeeded. No late
// request brings back a lease that has ended. [New] panics if d is below 100 ms.
func Lease(d time.Duration) Option {
	return Option{func(b *Backend) {
		if d < shortestLease {
			panic(fmt.Errorf("redislimit: Lease must be at least %v, got %v", shortestLease, d))
		}
		b.lease = d
	}}
}

// New returns the limit called name on client's server. It does no I/O.
// It panics if client is nil or name is empty.
//
// The limit is one hash, atmost:{NAME} with the name percent-encoded. That is deleted
// when its last process has no work left. It stays, and then expires, only while a
// window, a pause, a change of rules or a lease after a fault needs it. A key's windows
// are deleted once they no longer bind.
func New(client redis.UniversalClient, name string, opts ...Option) *Backend {
	if client == nil || name == "" {
		panic(errors.New("redislimit: New needs a client and a name"))
	}
	host, _ := os.Hostname() // the process ID alone will do
	b := &Backend{
		client: client,
		name:   name,
		// The braces keep the key and its channels on one node of a Cluster.
		key:   "atmost:{" + url.PathEscape(name) + "}",
		label: fmt.Sprintf("%s:%d", host, os.Getpid()),
		lease: DefaultLease,
	}
	for _, o := range opts {
		if o.apply != nil {
			o.apply(b)
		}
	}
	return b
}

// Join implements [backend.Backend].
func (b *Backend) Join(limits backend.Limits, wake func()) backend.Member {
	return newMember(b, limits, wake)
}
