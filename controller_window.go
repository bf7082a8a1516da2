package atmost

// This file moves a controller's window.

const (
	growth       = 0.3 // slots per success; more if calls are slow, as rounds are then dear
	windowBursts = 6.0 // a window that is in doubt holds once it has sent this many bursts
)

// widen raises the window if it is in use.
func (c *controller) widen(now instant, d departure, l load) {
	if c.full > 0 && d.level >= c.full && c.limit() >= c.full {
		c.full = 0 // the probe got through
	}
	switch {
	case c.full > 0:
		if c.limit() < c.full && l.used+d.weight > c.limit() && c.rested(now) {
			c.full = max(c.full, l.used+d.weight)
			c.window, c.run.grew = float64(c.full), true
		}
	case float64(2*l.used) < c.window || c.crowding.slow || c.crowding.exceeds(c.latency.Seconds()):
		// More slots would not help.
	case c.rate > 0 || c.run.grew || c.run.sent >= windowBursts*c.burst:
		c.window = min(c.window+min(growth+c.latency.Seconds(), 1)*float64(d.weight), max(c.window, float64(l.ceiling)))
		c.run.grew = true
	}
}

// narrow sets the window to what the downstream held, if it looks as if it
// would hold no more: it refused a level that it had not just been accepting.
func (c *controller) narrow(r *run) bool {
	fits := r.inFlight > 0 && r.inFlight >= r.proven
	again, fitted := fits && r.inFlight == c.fitted, c.fitted > 0
	if c.fitted = 0; fits {
		c.fitted = r.inFlight
	}
	c.trusted = c.trusted || c.full > 0 && r.isLong(c.window)
	switch {
	case fits && r.id == 0 && r.proven == 0:
		// The first starts were not spread, so this may be the size of a bucket.
		c.window = float64(r.inFlight)
		return true
	case fits && r.grew && (c.rate == 0 || again):
		// It was refused on reaching a new level.
	case c.trusted && fits:
		// The limit has fallen.
	case c.trusted && fitted && r.inFlight > 0:
		// It may have, and running tasks hide by how much. The next run will tell.
		return true
	default:
		return false
	}
	if again {
		c.patience = min(2*c.patience, 4)
	} else if r.inFlight+1 < c.full {
		c.patience = fallPatience
	}
	c.window, c.full, c.rate = float64(r.inFlight), r.inFlight+1, 0
	return true
}
