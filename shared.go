package atmost

import (
	"context"
	"time"
)

// Shared makes the limit, [PerKey], [Rate] and the pauses of [Throttled] hold
// across all processes that use the same backend, such as one from package
// redislimit. If a running task's lease is lost, its context is cancelled with
// the cause.
func Shared(backend Backend) Option {
	return Option{func(l *Limiter) {
		if backend == nil {
			panic(misuse("Shared: the backend is nil"))
		}
		l.backend, l.tracked = backend, true
	}}
}

// A Backend keeps one limit for many processes. A limiter admits a task by its
// own rules first, then claims it from the backend, and starts it on the grant.
type Backend interface {
	// Join enrols one limiter, without I/O. The member tells it of the store's
	// decisions through report, one call at a time.
	Join(limits Limits, report func(Report)) Member
}

// A Member is one limiter's link to a [Backend].
type Member interface {
	// Send passes changes on. It is called under the limiter's lock, so it must
	// neither block nor call report. It must not keep the slices.
	Send(Changes)
	// Flush waits until the store has the changes sent so far.
	Flush(context.Context) error
}

// Limits are what a limiter asks its [Backend] to enforce.
type Limits struct {
	Limit  int
	PerKey int // 0 for none
	Rates  []Window
}

// Changes are what a limiter did in one step.
type Changes struct {
	Claims   []Claim
	Releases []uint64 // IDs of claims, granted or not
	Pauses   []KeyPause
	Limit    int // after SetLimit; otherwise 0
}

// A Claim asks for the slots of one attempt.
type Claim struct {
	ID      uint64
	Key     string
	Weight  int
	NoWait  bool // to fail with ErrBusy unless it is granted at once
	Resumed bool // back from Yield: goes first, and spends no rate
}

// A KeyPause keeps a key's claims from being granted for a time.
type KeyPause struct {
	Key string
	For time.Duration
}

// A Report is what a [Backend] has to tell a limiter. IDs that the limiter has
// released are ignored.
type Report struct {
	Granted []uint64
	Parked  []uint64 // held by their key, so claims for other keys may take their place
	Failed  []Failure
	Limit   int   // the store's limit, or 0 for no news
	Outage  error // why the store cannot be reached, or nil if it can
}

// A Failure ends a claim: a waiting task is dropped with Err, and a running
// one has its context cancelled with it. The limiter still releases the claim.
type Failure struct {
	ID  uint64
	Err error
}

// sharing is a limiter's side of its Backend.
type sharing struct {
	backend   Backend
	member    Member
	changes   Changes // since the lock was taken
	leases    index[uint64, *task]
	lastLease uint64
	claiming  int // leases not yet granted
	outage    error
}

// A lease is a task's claim on the store.
type lease struct {
	leaseID uint64 // 0 for none
	parked  bool   // it holds its key's slots but not the limiter's
}

// join hands the rates over to the backend, if there is one.
func (l *Limiter) join() {
	if l.backend == nil {
		return
	}
	limits := Limits{Limit: l.limit, PerKey: l.perKey}
	for _, r := range l.rates {
		limits.Rates = append(limits.Rates, r.Window)
	}
	l.rates = nil
	l.member = l.backend.Join(limits, l.hear)
}

func (l *Limiter) sendChanges() {
	c := &l.changes
	if len(c.Claims)+len(c.Releases)+len(c.Pauses)+c.Limit > 0 {
		l.member.Send(*c)
		*c = Changes{Claims: c.Claims[:0], Releases: c.Releases[:0]}
	}
}

func (l *Limiter) flush(ctx context.Context) error {
	if l.member == nil {
		return nil
	}
	return l.member.Flush(ctx)
}

func (l *Limiter) shareLimit(n int) {
	if l.member != nil {
		l.changes.Limit = n
	}
}

func (l *Limiter) sharePause(key string, d time.Duration) {
	if l.member != nil {
		l.changes.Pauses = append(l.changes.Pauses, KeyPause{key, d})
	}
}

// claim asks the store for t, which has left its line and has its slots here.
func (l *Limiter) claim(t *task) {
	l.lastLease++
	t.state, t.leaseID = claiming, l.lastLease
	l.leases.put(t.leaseID, t)
	l.claiming++
	noWait := t.noWait && !t.accepted
	l.changes.Claims = append(l.changes.Claims, Claim{t.leaseID, t.key, min(t.weight, l.limit), noWait, t.resumes})
	if !t.accepted && !noWait && !t.resumes {
		l.accept(t) // it would have started, so it needs no room
	}
}

// endClaim is for a claim that was granted or is being given up.
func (l *Limiter) endClaim(t *task) {
	l.claiming--
	if t.parked {
		t.parked = false
		l.used += t.weight
	}
}

// unclaim undoes claim, and frees t's slots.
func (l *Limiter) unclaim(t *task) {
	l.endClaim(t)
	l.releaseLease(t)
	l.freeSlots(t.lane, t.weight)
}

func (l *Limiter) releaseLease(t *task) {
	if t.leaseID != 0 {
		l.leases.delete(t.leaseID)
		l.changes.Releases = append(l.changes.Releases, t.leaseID)
		t.leaseID = 0
	}
}

// passLease gives the lease that was won on the way back from Yield to its task.
func (l *Limiter) passLease(from, to *task) {
	if from.leaseID != 0 {
		to.leaseID = from.leaseID
		l.leases.put(to.leaseID, to)
	}
}

// withdrawClaims puts the tasks that the store has not granted back in line.
func (l *Limiter) withdrawClaims() {
	for _, t := range l.leases.m {
		switch {
		case t.state != claiming || t.resumes:
		case !t.accepted:
			l.withdraw(t, ErrBusy)
		default:
			l.unclaim(t)
			l.lineUp(t, t.place.order)
		}
	}
}

// hear acts on a report from the backend.
func (l *Limiter) hear(r Report) {
	l.lock()
	defer l.unlock()
	l.outage = r.Outage
	for _, id := range r.Parked {
		if t := l.leases.m[id]; t != nil && t.state == claiming && !t.parked {
			t.parked = true
			l.used -= t.weight
		}
	}
	for _, id := range r.Granted {
		switch t := l.leases.m[id]; {
		case t == nil || t.state != claiming:
		case !t.resumes && t.ctx.Err() != nil:
			l.cancelled(t)
		default:
			l.endClaim(t)
			l.start(t)
		}
	}
	for _, f := range r.Failed {
		switch t := l.leases.m[f.ID]; {
		case t == nil:
		case t.state == started:
			t.cancel(f.Err)
		case t.resumes: // Yield returns only with its slots
			l.unclaim(t)
			l.lineUp(t, t.place.order)
		default:
			l.drop(t, f.Err)
		}
	}
	if r.Limit > 0 && r.Limit != l.limit {
		l.setLimit(r.Limit)
	}
	l.admit()
}
