package adaptive

import (
	"time"

	"github.com/atmost/atmost/internal/rule"
)

// This file tells a ban, which is waited out, from a denial that is final.

const (
	banMemory = 10 * time.Second // for which a denial may be the result of a refusal

	// After this many denials in a row the next are believed at once: before any success, and after one.
	firstDenials = 8
	laterDenials = 200
)

// denials is what a key knows of the answers that may be a ban.
type denials struct {
	refused   int64     // the key's latest attempt at the last refusal, until a later one succeeds
	waryUntil rule.Time // until when one may be a ban
	inARow    int       // that were believed
	accepted  int64     // the latest attempt that has succeeded, and was not denied
}

// expectBan notes a refusal that may earn one.
func (r *Rule) expectBan(now rule.Time, kind rule.Kind) {
	switch d := &r.evidence.denials; {
	case kind == rule.Refused:
		d.refused, d.waryUntil = r.quota.starts, max(d.waryUntil, now+banMemory)
	case kind == rule.Denied && r.evidence.probes > 1:
		d.waryUntil = now + memory // it does ban, and the next denial may overtake its refusal
	case kind == rule.Denied && d.refused != 0:
		d.waryUntil = max(d.waryUntil, now+2*sparsest) // it may go on
	}
}

// banned reports whether the denial of a may be a ban.
func (r *Rule) banned(now rule.Time, a *rule.Attempt) bool {
	e, h := &r.evidence, &a.History.Refusals
	d, proven := &e.denials, h.Overtaken > 1 && h.Kind == rule.Denied
	return d.waryUntil != 0 && e.blamed != 0 || now < d.waryUntil && (d.refused != 0 || !proven)
}

// tooSoonToTell reports whether the denial of a may have overtaken the refusal that earned
// a ban. The task then goes again, until a later attempt has succeeded or those that were
// on their way have ended.
func (r *Rule) tooSoonToTell(now rule.Time, a *rule.Attempt) bool {
	d, h := &r.evidence.denials, &a.History.Refusals
	if a.Load.Running == 0 || d.inARow >= laterDenials || d.accepted == 0 && d.inARow >= firstDenials {
		return false
	}
	if h.Kind == rule.Denied {
		return d.accepted <= h.Serial && r.elders.gone < h.Serial && now-h.DeniedAt < banMemory
	}
	if h.Kind, h.Serial, h.DeniedAt = rule.Denied, r.quota.starts, a.History.Flight.Started; h.Count == 0 {
		h.Count, h.Since = 1, h.DeniedAt
	}
	return true
}

// note is for a success, or a denial that is believed.
func (d *denials) note(serial int64, denied bool) {
	if d.inARow++; denied {
		return
	}
	if d.inARow, d.accepted = 0, max(d.accepted, serial); serial > d.refused {
		d.refused = 0
	}
}
