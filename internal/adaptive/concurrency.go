package adaptive

import "github.com/atmost/atmost/internal/rule"

// This file moves a controller's concurrency.

const (
	growth = 0.25 // slots per success; more if calls are slow, as rounds are then dear
	doomed = 0.23 // of the refusals, some of which were of bad tasks that held slots
	blur   = 0.18 // of a level, for the attempts that are only on their way
)

// widen raises the concurrency if it is in use.
func (c *controller) widen(now rule.Time, f flight, l load) {
	if c.full > 0 && f.level >= c.full && c.limit() >= c.full {
		c.full = 0 // the probe got through
	}
	switch {
	case c.full > 0:
		if c.limit() < c.full && l.used+f.weight > c.limit() && c.rested(now) {
			c.full = max(c.full, l.used+f.weight)
			c.concurrency, c.epoch.grew = float64(c.full), true
		}
	case float64(2*l.used) < c.concurrency || c.queueing.slow || c.queueing.exceeds(c.latency.Seconds()):
		// More slots would not help.
	default:
		c.concurrency = min(c.concurrency+min(growth+c.latency.Seconds(), 1)*float64(f.weight), max(c.concurrency, float64(l.ceiling)))
		c.epoch.grew = true
	}
}

// narrow sets the concurrency to what the downstream held, if it looks as if it
// would hold no more: it refused a level that it had not just been accepting.
func (c *controller) narrow(e *epoch) bool {
	fits := e.inFlight > 0 && float64(e.inFlight)*(1+blur)+doomed*(e.lost-1) >= float64(e.proven)
	again, fitted := fits && e.inFlight == c.refusals.fitted, c.refusals.fitted > 0
	if c.refusals.fitted, c.refusals.misfits = 0, c.refusals.misfits+1; fits {
		c.refusals.fitted, c.refusals.misfits = e.inFlight, 0
	}
	c.trusted = c.trusted || c.full > 0 && e.isLong(c.concurrency)
	switch {
	case e.id == 0 && e.inFlight > 0 && (e.proven == 0 || e.sent+e.lost <= 2*float64(c.start)):
		// The first starts were not spread, so this may be the size of a bucket. If the
		// refusals took as long as the work, they rather came from a full server.
		if c.concurrency = float64(max(e.inFlight, e.proven)); e.proven > 0 {
			c.full = c.limit() + 1
		}
		return true
	case fits && e.grew && (c.rate == 0 && e.inFlight > 1 || again):
		// It was refused on reaching a new level. A second slot doubles the pace too.
	case c.trusted && fits, c.shared && c.refusals.misfits <= 2 && e.inFlight > 0 && (c.full > 0 || c.rate == 0 && e.lost <= 2):
		// The limit has fallen, or another process has taken more of it.
	case c.shared && c.rate == 0 && c.concurrency >= 2 && c.refusals.refusalLag > c.latency*6/5:
		// So slow a refusal came from a full server. A pace would leave it all to the others.
		e.inFlight = max(e.inFlight, 1)
	case c.trusted && fitted && e.inFlight > 0:
		// It may have, and running tasks hide by how much. The next epoch will tell.
		return true
	default:
		return false
	}
	if e.proven > e.inFlight && e.excused > 0 {
		e.inFlight++ // bad tasks held slots too
	}
	if again || e.inFlight+1 < c.full || e.inFlight <= 2 { // so few may well be a rate's doing
		c.confirm(again)
	}
	c.concurrency, c.full, c.rate = float64(e.inFlight), e.inFlight+1, 0
	return true
}

// triesMore reports whether f was a try for one more slot.
func (c *controller) triesMore(f flight) bool {
	return f.epoch == c.epoch.id && c.epoch.refusedAt == 0 && c.full > 1 && min(f.level, c.limit()) >= c.full
}
