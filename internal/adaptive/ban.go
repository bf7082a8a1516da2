package adaptive

import (
	"time"

	"github.com/atmost/atmost/internal/rule"
)

// This file tells a ban, which is waited out, from a denial that is final.

// banMemory is for how long a denial may be the result of a refusal.
const banMemory = 10 * time.Second

// expectBan notes a refusal that may earn one.
func (e *evidence) expectBan(now rule.Time, kind rule.Kind) {
	if kind == rule.Refused {
		e.waryUntil = max(e.waryUntil, now+banMemory)
	} else if kind == rule.Denied && e.probes > 1 {
		e.waryUntil = now + memory // it does ban, and the next denial may overtake its refusal
	}
}

// banned reports whether the denial of a may be a ban.
func (r *Rule) banned(now rule.Time, a *rule.Attempt) bool {
	e := &r.evidence
	return e.waryUntil != 0 && (e.blamed != 0 || now < e.waryUntil && a.History.Refusals.Overtaken < 2)
}

// tooSoonToTell reports whether the denial of a may have overtaken the refusal that
// earned a ban. The task then goes once more, unless others have done so in vain.
func (r *Rule) tooSoonToTell(now rule.Time, a *rule.Attempt) bool {
	e, h := &r.evidence, &a.History.Refusals
	if h.Count > 0 {
		e.sureUntil = now + banMemory
	}
	if now < e.sureUntil || a.Load.Running == 0 || e.newest == 0 {
		return false
	}
	h.Count, h.Kind, h.Since, h.Serial = 1, rule.Denied, a.History.Flight.Started, r.quota.starts
	return true
}
