package redislimit

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"time"

	"github.com/atmost/atmost"
	"github.com/atmost/atmost/backend"
)

// A member is one limiter's link to the server.
//
// It is a state machine with four inputs: the limiter's changes, a reply, a
// message and its timer. Each ends in schedule. At most one request is in
// flight, and all that happens meanwhile goes into the next.
//
// The member has the lock and the timer, and carries results from one of its
// parts to another. The parts know neither it nor each other.
type member struct {
	store  *Backend
	id     string
	limits string // encoded
	wake   func()

	mu           sync.Mutex
	claims       claimTable
	lease        lease
	exchange     exchange
	subscription subscription
	override     latestOverride
	rules        ruleTable
	pauses       pauseTable

	spends    []backend.Spend // that the server may not have yet
	spent     int64           // how many came before those
	backlog   int
	elsewhere int  // as of the last reply
	dirty     bool // a request is needed, even if no batch has changed

	pollAt    time.Time // when the server may have something to grant
	changedAt time.Time // when the limiter last sent a change
	alarm     alarm
	sender    sender
}

// linger is how long a member stays subscribed after its last claim, so that
// tasks in a row do not cost a connection each.
const linger = time.Second

func newMember(store *Backend, limits backend.Limits, wake func()) *member {
	m := &member{
		store:  store,
		id:     rand.Text()[:16],
		limits: encodeLimits(limits),
		wake:   wake,
		lease:  lease{length: store.lease},
	}
	m.alarm.ring = func() { m.step(m.handleAlarm) }
	m.sender.roundTrip = m.roundTrip
	m.subscription = subscription{
		client:    store.client,
		channel:   store.key + ":" + m.id,
		heartbeat: m.lease.heartbeat(),
		onMessage: func(text string) { m.step(func(now time.Time) { m.handleMessage(now, text) }) },
		onGap:     func() { m.step(m.lease.renewNow) },
	}
	return m
}

// Send implements [backend.Member].
func (m *member) Send(c backend.Changes) {
	m.mu.Lock()
	defer m.mu.Unlock()
	startsWatching := m.backlog == 0 && c.Backlog > 0 && m.pauses.watching()
	m.backlog = c.Backlog
	if len(c.Claims)+len(c.Releases)+len(c.Pauses)+len(c.Spends)+len(c.Rules) == 0 && c.Limit == 0 && !startsWatching {
		return
	}
	now := time.Now()
	for _, claim := range c.Claims {
		n := 0
		for n < len(c.Costs) && c.Costs[n].ID == claim.ID {
			n++
		}
		b := m.claims.add(claim, c.Costs[:n])
		c.Costs = c.Costs[n:]
		if claim.NoWait && m.exchange.retrying() {
			m.claims.failNoWait(m.busyError(), b)
			go m.wake()
		}
	}
	for _, id := range c.Releases {
		m.claims.remove(id)
	}
	for _, p := range c.Pauses {
		m.pauses.add(p.Key, now.Add(p.For))
		m.pauses.watch(now, p, m.lease.heartbeat())
	}
	for _, rules := range c.Rules {
		m.rules.set(rules)
	}
	m.spends = append(m.spends, c.Spends...)
	m.dirty = m.dirty || len(c.Pauses)+len(c.Rules)+len(c.Spends) > 0
	if c.Limit > 0 {
		m.override.set(c.Limit)
		m.dirty = true
	}
	if m.changedAt = now; !m.exchange.busy {
		m.schedule(now)
	}
}

func (m *member) busyError() error { return fmt.Errorf("%w: %w", atmost.ErrBusy, m.exchange.outage) }

// Receive implements [backend.Member].
func (m *member) Receive() backend.Report {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.checkLease(time.Now()) // the process may have been stopped since the grants came
	r := m.claims.takeReport()
	r.Limit, r.Rules, r.Elsewhere = m.override.takeReport(), m.rules.takeReport(), m.elsewhere
	if m.exchange.retrying() {
		r.Outage = m.exchange.outage
	}
	return r
}

func (m *member) hasReport() bool {
	return m.claims.hasReport() || m.override.unreported || m.rules.hasReport()
}

// Flush implements [backend.Member]. It does not outwait an outage: slots that
// it could not give back come back with the lease.
func (m *member) Flush(ctx context.Context) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	next := m.exchange.seq + 1
	for !m.exchange.retrying() && (m.exchange.busy || m.hasChanges()) {
		if m.exchange.acked >= next && !m.claims.empty() {
			break // the limiter has been given new work meanwhile
		}
		ended := m.exchange.ended()
		m.mu.Unlock()
		select {
		case <-ended:
			m.mu.Lock()
		case <-ctx.Done():
			m.mu.Lock()
			return ctx.Err()
		}
	}
	if m.claims.empty() {
		m.subscription.stop()
		m.schedule(time.Now())
	}
	if m.override.undelivered() {
		return m.exchange.outage
	}
	if m.rules.undelivered() {
		return cmp.Or(m.rules.refusal, m.exchange.outage)
	}
	return nil
}

func (m *member) hasChanges() bool { return m.dirty || m.claims.hasChanges() }

// step handles one input under the lock, schedules what follows, and tells the limiter.
func (m *member) step(input func(now time.Time)) {
	m.mu.Lock()
	now, wasDown := time.Now(), m.exchange.outage != nil
	m.checkLease(now)
	input(now)
	m.schedule(now)
	wake := m.hasReport() || wasDown || m.exchange.outage != nil
	m.mu.Unlock()
	if wake {
		m.wake()
	}
}

func (m *member) checkLease(now time.Time) {
	if why := m.lease.check(now); why != nil {
		if m.exchange.outage != nil {
			why = fmt.Errorf("%w: %w", why, m.exchange.outage)
		}
		m.loseLease(why)
	}
}

func (m *member) loseLease(why error) {
	m.lease.expire()
	m.claims.failWhere(leaseLost(why), func(c claim) bool { return c.held })
}

func leaseLost(why error) error { return fmt.Errorf("%w: %w", atmost.ErrLeaseLost, why) }

// schedule starts a request if one is due, and sets the timer for what is due later.
func (m *member) schedule(now time.Time) {
	next := m.lease.deadline
	// A member that sits out a pause has no claims, and so is sent no messages.
	if m.backlog > 0 && m.pauses.watching() && !m.exchange.busy {
		if m.pauses.askAt.After(now) {
			next = earliest(next, m.pauses.askAt)
		} else {
			m.dirty = true
		}
	}
	switch {
	case m.exchange.inFlight != nil:
		next = earliest(next, m.exchange.inFlight.deadline)
	case m.exchange.busy:
	case m.hasChanges() || !m.claims.empty():
		due := m.exchange.retryAt
		if !m.hasChanges() {
			due = earliest(m.lease.renewAt, m.pollAt)
		}
		if !due.After(now) {
			m.exchange.reserve()
			m.sender.start()
			return
		}
		next = earliest(next, due)
	case m.subscription.active() && now.Sub(m.changedAt) < linger:
		next = earliest(next, m.changedAt.Add(linger))
	default:
		m.subscription.stop()
	}
	if !m.exchange.busy && m.claims.empty() {
		m.sender.stop()
	}
	m.alarm.set(now, next)
}
