package adaptive

import (
	"math"

	"github.com/atmost/atmost/internal/rule"
)

// peers follows the slots that the other processes of a shared limit use. What they
// leave is free, and taking it needs no probe, which might pause them all.
type peers struct {
	own, others, count float64 // sums over the present block of successes
	before             float64 // the mean of others that the settings go with
}

const (
	peerRounds = 2.49 // make a block,
	peerLeast  = 8.0  // of at least this many
	peerGain   = 1.29 // the least that is worth taking
	peerMost   = 4.0  // and the most that is taken at once
	peerPower  = 1.22 // of the gain that is taken
)

func (p *peers) present() bool { return p.before > 0.5 }

// left returns by how much the load here may rise since others have left, or 1.
func (p *peers) left(l load) float64 {
	p.own, p.others = p.own+float64(l.here), p.others+float64(l.elsewhere)
	if p.count++; p.count < max(peerRounds*float64(l.used), peerLeast) {
		return 1
	}
	own, others, before := p.own/p.count, p.others/p.count, p.before
	*p = peers{before: others}
	if more := (before + own) / (others + own); more > peerGain {
		return min(math.Pow(more, peerPower), peerMost)
	}
	p.before = max(before, others)
	return 1
}

// inherit raises the settings by this process's share of what others have left.
func (c *controller) inherit(now rule.Time, l load) {
	more := c.peers.left(l)
	if more == 1 {
		return
	}
	if c.concurrency = min(math.Floor(c.concurrency*more+0.25), float64(l.ceiling)); c.full > 0 {
		c.full = c.limit() + 1
	}
	if c.rate > 0 {
		c.rate, c.tooFast = c.rate*more, c.tooFast*more
	}
	c.newStep(now)
}
