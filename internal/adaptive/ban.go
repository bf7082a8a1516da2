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

// denials are what is known of them.
type denials struct {
	refused   int64     // the key's latest attempt at the last refusal, until a later one succeeds
	waryUntil rule.Time // until when one may be a ban
	inARow    int       // that were believed
	accepted  bool      // not all answers have been denials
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

// tooSoonToTell reports whether the denial of a may have overtaken the refusal that
// earned a ban. The task then goes once more, unless many in a row have been denied.
func (r *Rule) tooSoonToTell(a *rule.Attempt) bool {
	e, h := &r.evidence, &a.History.Refusals
	if h.Kind == rule.Denied || a.Load.Running == 0 || e.denials.inARow >= laterDenials || !e.denials.accepted && e.denials.inARow >= firstDenials {
		return false
	}
	if h.Kind = rule.Denied; h.Count == 0 {
		h.Count, h.Since, h.Serial = 1, a.History.Flight.Started, r.quota.starts
	}
	return true
}

// note is for a success, or a denial that is believed.
func (d *denials) note(serial int64, denied bool) {
	if d.inARow++; denied {
		return
	}
	if d.inARow, d.accepted = 0, true; serial > d.refused {
		d.refused = 0
	}
}
