// Package backend is what the author of a shared store implements, so that
// atmost.Shared can keep one limit for many processes. Programs that only use
// a store, such as that of package redislimit, do not need it.
package backend

import (
	"context"
	"time"
)

// A Backend keeps one limit for many processes. A limiter admits a task by its
// own rules first, then claims it from the backend, and starts it on the grant.
type Backend interface {
	// Join enrols one limiter, without I/O. The member calls wake, with no lock
	// held, whenever it has something for Receive.
	Join(limits Limits, wake func()) Member
}

// A Member is one limiter's link to a [Backend]. Send and Receive are called
// under the limiter's lock, so they must not block or call wake.
type Member interface {
	// Send passes changes on. It must not keep the slices.
	Send(Changes)
	// Receive returns what the store has decided since the last call.
	Receive() Report
	// Flush waits until the store has the changes sent so far.
	Flush(context.Context) error
}

// Limits are what a limiter asks its [Backend] to enforce.
type Limits struct {
	Limit    int
	PerKey   int // 0 for none
	Rates    []Window
	KeyRates []Window // for each key separately
}

// A Window is one rate: at most Starts in any period of length Per.
type Window struct {
	Starts int
	Per    time.Duration
	// Budget, if not empty, makes Starts a number of units, of which a claim
	// takes its Cost of that name.
	Budget string
}

// Changes are what a limiter did in one step.
type Changes struct {
	Claims   []Claim
	Costs    []Cost // of those claims, in their order
	Spends   []Spend
	Rules    []Rules
	Releases []uint64 // IDs of claims, granted or not
	Pauses   []KeyPause
	Limit    int // after SetLimit; otherwise 0
	Backlog  int // waiting tasks that have no claim yet, for display
}

// A Claim asks for the slots of one attempt.
type Claim struct {
	ID      uint64 // higher than those before it
	Key     string
	Weight  int
	NoWait  bool // to fail with atmost.ErrBusy unless it is granted at once
	Resumed bool // back from Yield: goes first, ignores pauses and spends no rate
}

// A Cost is what the grant of a claim takes from the budgets of one name.
type Cost struct {
	ID    uint64
	Name  string
	Units int
}

// A Charge says when a claim with costs was granted. Only the store reads At.
type Charge struct {
	ID uint64
	At int64
}

// A Spend corrects what an attempt has taken from the budgets of one name.
type Spend struct {
	// At is that of its Charge, or 0 if it had none. A negative value is the limiter's
	// own name for a charge beyond the Cost, and is repeated in its refund.
	At     int64
	Key    string
	Name   string
	Change int // negative for a refund
}

// Rules replace the limits of one key after SetKey, or with an empty Key the
// limiter's rates after SetRules. After ResetKey, Slots is 0.
type Rules struct {
	Key   string
	Slots int
	Rates []Window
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
	Charged []Charge   // of those; without one, nothing can be refunded
	Parked  []uint64   // held by their key, so claims for other keys may take their place
	Held    []Hold     // of those, the ones whose key is at its limit, and not just in line
	Pauses  []KeyPause // the limiter releases the key's waiting claims, and claims anew afterwards
	Cleared []string   // keys whose pauses were ended early
	Failed  []Failure
	Rules   []Rules // after another member's SetKey, ResetKey or SetRules
	Limit   int     // after any member's SetLimit; otherwise 0
	Outage  error   // why the store cannot be reached, or nil if it can

	// Elsewhere is how many slots other members last held, or 0 if the store does not
	// tell. An adaptive limiter takes up what they leave.
	Elsewhere int
}

// A Hold says that a claim's key has no slot, or no room in a window, for it.
type Hold struct {
	ID  uint64
	For time.Duration // at least, or 0 if it waits for a slot
}

// A Failure ends a claim, which the limiter then releases. A running task has
// its context cancelled with Err. A waiting one is dropped with it, unless it
// is atmost.ErrLeaseLost: then the task claims again.
type Failure struct {
	ID  uint64
	Err error
}
