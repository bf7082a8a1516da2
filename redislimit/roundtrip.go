package redislimit

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/atmost/atmost"
	"github.com/atmost/atmost/backend"
)

// roundTrip makes one request and acts on the reply.
func (m *member) roundTrip(ctx context.Context) {
	m.mu.Lock()
	if m.claims.holding() > 0 { // tasks that are about to end get into this request
		m.mu.Unlock()
		runtime.Gosched()
		m.mu.Lock()
	}
	now := time.Now()
	m.checkLease(now)
	r := m.newRequest(now)
	m.schedule(now)
	if m.hasReport() {
		go m.wake()
	}
	m.mu.Unlock()

	u, err := m.store.send(withDeadline{ctx, r.deadline}, r)
	m.step(func(now time.Time) {
		if m.exchange.inFlight == r {
			m.finishRequest(now, u, err)
		}
	})
}

// handleAlarm gives up on a request that is taking too long. Its context is not
// enough, because by default go-redis does not apply that to the socket.
func (m *member) handleAlarm(now time.Time) {
	m.alarm.rang()
	if r := m.exchange.inFlight; r != nil && !now.Before(r.deadline) {
		m.sender.stop()
		m.finishRequest(now, update{}, context.DeadlineExceeded)
	}
}

// newRequest moves all that the server has yet to hear into a request, which is then in flight.
func (m *member) newRequest(now time.Time) *request {
	if !m.lease.registered() {
		m.claims.removeLost()
	}
	if due, routine := m.lease.beginRenewal(now); due {
		m.claims.markForRenewal(routine)
	}
	r := &request{
		member:   m.id,
		backlog:  m.backlog,
		override: m.override.value,
		label:    m.store.label,
		limits:   m.limits,
		spends:   slices.Clip(m.spends),
		spent:    m.spent,
		batches:  m.claims.takeChanges(),
		final:    m.claims.empty(),
		deadline: now.Add(m.lease.heartbeat()),
	}
	m.dirty, m.pollAt = false, time.Time{}
	m.pauses.stamp(now, r, m.lease.heartbeat())
	m.rules.stamp(r, m.claims.waiting > 0)
	m.lease.stamp(now, r)
	m.exchange.begin(now, r)
	return r
}

// finishRequest ends the request in flight.
func (m *member) finishRequest(now time.Time, u update, err error) {
	r := m.exchange.end()
	if r.epoch == 0 && r.mayArriveLate(err) {
		m.lease.expectStray(now)
	}
	if err == nil {
		m.handleReply(now, r, u)
		return
	}

	// The next request says it all again.
	m.dirty = true
	m.lease.renewNow(now)
	for _, c := range r.batches {
		m.claims.markChanged(c.batch)
	}
	for key, ends := range r.pauses {
		m.pauses.add(key, ends)
	}
	switch {
	case redis.HasErrorPrefix(err, codeUnknown):
		m.lease.unregister()
		m.rules.bringBack()
	case redis.HasErrorPrefix(err, codeForgotten):
		m.rules.bringBack()
		m.lease.unstamp(r)
	case redis.HasErrorPrefix(err, codeOlder):
		m.lease.unstamp(r)
		m.handleOlder(now, r, err)
	case redis.HasErrorPrefix(err, codeExpired):
		m.loseLease(m.store.explain(errors.New("it ran out by the server's clock")))
	default:
		m.handleOutage(now, err)
	}
}

// handleOlder fails the claims that need rules which another member would ignore. If
// those came by a call, the lease goes on without them, for the tasks that are running.
func (m *member) handleOlder(now time.Time, r *request, err error) {
	err = fmt.Errorf("%w: process %q runs an older atmost, which would ignore budgets, rates for each key, SetKey and SetRules; "+
		"upgrade every process before any uses them", ErrSetup, strings.TrimPrefix(err.Error(), codeOlder+" "))
	m.rules.refusal = m.store.explain(err)
	m.claims.failWhere(m.rules.refusal, func(c claim) bool { return !c.held })
	if len(r.rules) == 0 {
		m.handleOutage(now, err)
	}
}

func (m *member) handleReply(now time.Time, r *request, u update) {
	m.exchange.succeed(r)
	m.elsewhere = u.elsewhere
	m.override.ack(r.override)
	m.override.merge(u.override)
	m.dirty = m.rules.merge(r, u) || m.dirty
	m.claims.report.Cleared = append(m.claims.report.Cleared, m.pauses.clear(u.cleared)...)
	if n := len(r.spends); n > 0 {
		m.spends, m.spent = append([]backend.Spend(nil), m.spends[n:]...), m.spent+int64(n)
	}
	if r.final {
		return
	}
	m.lease.extend(r.sent, u)
	m.applyGrants(now, u)
	for _, c := range r.batches {
		m.claims.failNoWait(atmost.ErrBusy, c.batch)
	}
	if r.oldExpiry != 0 {
		why := m.store.explain(errors.New("the server lost its data, and has given the slot to another task"))
		m.claims.failExcess(leaseLost(why), u.batches)
	}
	if u.pollAfter >= 0 && m.claims.waiting > 0 {
		m.subscription.start()
	}
}

func (m *member) handleMessage(now time.Time, text string) {
	u, err := parseUpdate(text)
	// A grant is good only under the record that it was made for, and a live lease.
	if err != nil || u.epoch != m.lease.epoch || !m.lease.live() || m.exchange.outage != nil {
		m.lease.renewNow(now)
		return
	}
	m.override.merge(u.override)
	m.dirty = m.dirty || m.rules.behind(u.version)
	m.applyGrants(now, u)
}

func (m *member) applyGrants(now time.Time, u update) {
	for _, b := range u.batches {
		m.pauses.watch(now, m.claims.apply(b), m.lease.heartbeat())
	}
	if u.pollAfter >= 0 {
		m.pollAt = earliest(m.pollAt, now.Add(u.pollAfter))
	}
}

func (m *member) handleOutage(now time.Time, err error) {
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("no reply from the server within %v", m.lease.heartbeat())
	}
	err = m.store.explain(err)
	m.exchange.fail(now, err, longestBackoff(m.lease.heartbeat()))

	// Waiting cures neither a closed client nor a mistake in the set-up.
	permanent := errors.Is(err, redis.ErrClosed) || !m.exchange.everSucceeded() && errors.Is(err, ErrSetup)
	if permanent {
		m.claims.failWhere(err, func(c claim) bool { return !c.held })
	}
	m.claims.failAllNoWait(m.busyError())
	if m.claims.empty() && (permanent || now.Sub(m.changedAt) > m.lease.length) {
		m.claims.takeChanges() // the server forgets them by itself
		m.lease.reset()
		m.exchange.stopRetrying()
		m.dirty, m.pauses.unsent = false, nil
	}
}
