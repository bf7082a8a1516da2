package redislimit

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/atmost/atmost"
)

// exchange makes one request and acts on the reply.
func (m *member) exchange() {
	runtime.Gosched() // tasks that are about to end get into this request
	m.mu.Lock()
	now := time.Now()
	m.checkLease(now)
	r := m.prepare(now)
	m.plan(now)
	if m.hasReport() {
		go m.wake()
	}
	m.mu.Unlock()

	ctx, cancel := context.WithTimeout(context.Background(), m.heartbeat())
	n, err := m.call(ctx, r)
	cancel()
	m.react(func(now time.Time) {
		if m.flight == r {
			m.settle(now, n, err)
		}
	})
}

// checkFlight gives up on a request that is taking too long. Its context is not
// enough, because by default go-redis does not apply that to the socket.
func (m *member) checkFlight(now time.Time) {
	if m.flight != nil && now.Sub(m.flight.sent) >= m.heartbeat() {
		m.settle(now, news{}, context.DeadlineExceeded)
	}
}

func (m *member) prepare(now time.Time) *request {
	m.seq++
	r := &request{seq: m.seq, born: m.born, base: m.answered, backlog: m.backlog, setting: m.setting, pauses: m.pauses, sent: now}
	if m.born == 0 {
		m.forgetLost()
	}
	all := m.born == 0 || !now.Before(m.renewAt)
	if all {
		m.renewAt = now.Add(m.heartbeat())
	}
	r.runs = m.accounts(all)
	if r.last = len(m.claims) == 0; r.last {
		// While its record stays, a stray copy of an old request cannot make a new one.
		r.leaving = !now.Before(m.doubtEnds)
		m.forgetRecord()
	} else if m.born == 0 {
		r.formerEnd = m.ends
	}
	m.flight, m.pauses, m.owes, m.wakeAt = r, nil, false, time.Time{}
	return r
}

func (m *member) forgetRecord() { m.born, m.ends, m.safeUntil = 0, 0, time.Time{} }

// settle ends the exchange in flight.
func (m *member) settle(now time.Time, n news, err error) {
	r := m.flight
	m.flight, m.calling = nil, false
	if m.settled != nil {
		close(m.settled)
		m.settled = nil
	}
	_, answered := errors.AsType[redis.Error](err)
	if copies := r.copies.Load(); r.born == 0 && (copies > 1 || copies == 1 && err != nil && !answered) {
		m.doubtEnds = now.Add(m.lease)
	}
	if err == nil {
		m.accept(now, r, n)
		return
	}

	m.owes, m.renewAt = true, now
	for _, a := range r.runs {
		m.touch(a.run)
	}
	for key, ends := range r.pauses {
		m.pause(key, ends)
	}
	switch {
	case redis.HasErrorPrefix(err, "UNKNOWN"):
		m.born = 0
	case redis.HasErrorPrefix(err, "EXPIRED"):
		m.loseLease(m.explain(errors.New("it ran out by the server's clock")))
	default:
		m.suffer(now, err)
	}
}

// accept acts on the reply to r.
func (m *member) accept(now time.Time, r *request, n news) {
	m.answered, m.failures, m.outage, m.retryAt, m.served = r.seq, 0, nil, time.Time{}, true
	if m.setting == r.setting && m.setting.limit > 0 && m.setting.at == 0 {
		m.setting.at = -1 // any news of the limit is now later than this call
	}
	m.adopt(n.setting)
	if r.last {
		return
	}
	m.born, m.ends, m.safeUntil = n.born, n.ends, r.sent.Add(m.lease*2/3)
	m.hear(now, n)
	for _, a := range r.runs {
		m.refuse(a.run, atmost.ErrBusy)
	}
	if r.formerEnd != 0 {
		m.shed(n.runs)
	}
	if n.wake >= 0 && m.waiting > 0 {
		m.listen()
	}
}

// hear acts on news from a reply or a message.
func (m *member) hear(now time.Time, n news) {
	for _, run := range n.runs {
		m.take(run)
	}
	if n.wake >= 0 {
		m.wakeAt = earliest(m.wakeAt, now.Add(n.wake))
	}
}

// adopt follows the latest SetLimit, unless this member has one yet to deliver.
func (m *member) adopt(s setting) {
	if s.at > m.setting.at && (m.setting.limit == 0 || m.setting.at != 0) {
		m.setting, m.report.Limit = s, s.limit
	}
}

// shed cancels the tasks whose slots went to others while the server had forgotten them.
func (m *member) shed(runs []runNews) {
	excess := map[int64]int64{}
	for _, n := range runs {
		excess[n.number] = n.excess
	}
	why := m.explain(errors.New("the server lost its data, and has given the slot to another task"))
	m.failWhere(fmt.Errorf("%w: %w", atmost.ErrLeaseLost, why), func(c claim) bool {
		if c.held {
			excess[c.run.number]--
		}
		return c.held && excess[c.run.number] >= 0
	})
}

// suffer acts on a request that failed.
func (m *member) suffer(now time.Time, err error) {
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("no reply from the server within %v", m.heartbeat())
	}
	m.outage = m.explain(err)
	wait := min(10*time.Millisecond<<min(m.failures, 10), m.heartbeat()/3, time.Second)
	m.failures++
	m.retryAt = now.Add(wait - rand.N(wait/2))

	// Waiting cures neither a closed client nor a mistake in the set-up.
	hopeless := errors.Is(err, redis.ErrClosed) || !m.served && errors.Is(m.outage, ErrSetup)
	if hopeless {
		m.failWhere(m.outage, func(c claim) bool { return !c.held })
	}
	for _, r := range m.runs {
		m.refuse(r, m.busyError())
	}
	if len(m.claims) == 0 && (hopeless || now.Sub(m.changedAt) > m.lease) {
		m.accounts(false) // the server forgets them by itself
		m.forgetRecord()
		m.owes, m.pauses, m.failures, m.retryAt = false, nil, 0, time.Time{}
	}
}
