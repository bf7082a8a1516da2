package redislimit

import (
	"cmp"
	"maps"
	"slices"

	"github.com/atmost/atmost/backend"
)

// A batch is consecutive claims of one kind. The server counts them and does
// not tell them apart, so many cost it no more than one.
type batch struct {
	number int64
	kind   kind
	costs  []backend.Cost // a claim with any has a batch to itself

	started int64    // grants taken, by a claim or to be handed back
	holding int64    // of those, the ones not yet released
	waiting []uint64 // claims, oldest first

	asleep  bool // as last heard, it holds nothing and waits for its key's windows
	changed bool // it is in the table's changed
}

type kind struct {
	key     string
	weight  int
	resumed bool
	noWait  bool // such a claim has a batch to itself
}

func (b *batch) empty() bool { return b.holding == 0 && len(b.waiting) == 0 }

type claim struct {
	batch *batch
	held  bool
	lost  bool // held, but its task has been told to end
}

// A claimTable is a member's claims, and what it has yet to tell the server and
// the limiter about them. It knows nothing of time or the network.
type claimTable struct {
	byID     map[uint64]claim
	batches  map[int64]*batch // those that may still get updates
	open     *batch           // the one that a new claim may extend
	number   int64            // of the newest batch
	waiting  int              // claims
	renewals int64
	changed  []*batch       // for the server
	report   backend.Report // for the limiter
}

func (t *claimTable) empty() bool { return len(t.byID) == 0 }

func (t *claimTable) holding() int { return len(t.byID) - t.waiting }

// add returns the batch that c has joined.
func (t *claimTable) add(c backend.Claim, costs []backend.Cost) *batch {
	if t.byID == nil {
		t.byID, t.batches = map[uint64]claim{}, map[int64]*batch{}
	}
	k := kind{key: c.Key, weight: c.Weight, resumed: c.Resumed, noWait: c.NoWait}
	if t.open == nil || t.open.kind != k || c.NoWait || len(costs)+len(t.open.costs) > 0 {
		t.number++
		t.open = &batch{number: t.number, kind: k, costs: slices.Clone(costs)}
		t.batches[t.number] = t.open
	}
	t.byID[c.ID] = claim{batch: t.open}
	t.open.waiting = append(t.open.waiting, c.ID)
	t.waiting++
	t.markChanged(t.open)
	return t.open
}

func (t *claimTable) remove(id uint64) {
	c, ok := t.byID[id]
	if !ok {
		return
	}
	delete(t.byID, id)
	if b := c.batch; c.held {
		b.holding--
	} else {
		i, _ := slices.BinarySearch(b.waiting, id)
		b.waiting = slices.Delete(b.waiting, i, i+1)
		t.waiting--
	}
	t.markChanged(c.batch)
}

// removeLost keeps claims that were lost from being registered again.
func (t *claimTable) removeLost() {
	for id, c := range t.byID {
		if c.lost {
			t.remove(id)
		}
	}
}

func (t *claimTable) markChanged(b *batch) {
	if !b.changed {
		b.changed = true
		t.changed = append(t.changed, b)
	}
}

// renewedAtOnce is about how many sleeping batches a routine renewal covers. A crawler
// may have one for each of many thousand hosts, and all together would stall the server.
const renewedAtOnce = 1000

// markForRenewal marks all batches as changed, though with routine the sleeping take turns.
func (t *claimTable) markForRenewal(routine bool) {
	t.renewals++
	turns := int64(len(t.batches)/renewedAtOnce + 1)
	for _, b := range t.batches {
		if !routine || !b.asleep || (b.number+t.renewals)%turns == 0 {
			t.markChanged(b)
		}
	}
}

func (t *claimTable) hasChanges() bool { return len(t.changed) > 0 }

// takeChanges returns the batches that have changed, oldest first. An empty
// batch ends here: the server deletes it, with any grants that are on their way.
func (t *claimTable) takeChanges() []batchCounts {
	counts := make([]batchCounts, len(t.changed))
	for i, b := range t.changed {
		counts[i] = batchCounts{batch: b, started: b.started, holding: b.holding, waiting: int64(len(b.waiting))}
		if b.changed = false; b.empty() {
			delete(t.batches, b.number)
			if t.open == b {
				t.open = nil
			}
		}
	}
	t.changed = nil
	if len(t.batches) == 0 {
		t.byID, t.batches = nil, nil // a map never shrinks
	}
	slices.SortFunc(counts, func(a, b batchCounts) int { return cmp.Compare(a.batch.number, b.batch.number) })
	return counts
}

// apply grants what u allows, and returns the pause that it tells of, if any.
// An old or repeated update grants nothing.
func (t *claimTable) apply(u batchUpdate) (pause backend.KeyPause) {
	b := t.batches[u.number]
	if b == nil {
		return pause
	}
	for ; b.started < u.granted && len(b.waiting) > 0; b.started++ {
		id := b.waiting[0]
		b.waiting = b.waiting[1:]
		b.holding++
		t.waiting--
		t.byID[id] = claim{batch: b, held: true}
		t.report.Granted = append(t.report.Granted, id)
		if u.chargedAt != 0 {
			t.report.Charged = append(t.report.Charged, backend.Charge{ID: id, At: int64(u.chargedAt)})
		}
	}
	if b.started < u.granted { // for claims since withdrawn
		b.started = u.granted
		t.markChanged(b)
	}
	b.asleep = u.heldFor > 0 && b.holding == 0
	if first := u.parkedFrom - b.started; first >= 0 && first < int64(len(b.waiting)) {
		t.report.Parked = append(t.report.Parked, b.waiting[first:]...)
		for i := first; u.heldFor >= 0 && i < int64(len(b.waiting)); i++ {
			t.report.Held = append(t.report.Held, backend.Hold{ID: b.waiting[i], For: u.heldFor})
		}
	}
	if u.pause > 0 {
		pause = backend.KeyPause{Key: b.kind.key, For: u.pause}
		t.report.Pauses = append(t.report.Pauses, pause)
	}
	return pause
}

// fail ends a claim. One that is held goes on counting until its task has ended.
func (t *claimTable) fail(id uint64, err error) {
	t.report.Failed = append(t.report.Failed, backend.Failure{ID: id, Err: err})
	if c := t.byID[id]; c.held {
		c.lost = true
		t.byID[id] = c
	} else {
		t.remove(id)
	}
}

// failWhere fails the claims that match, newest first.
func (t *claimTable) failWhere(err error, match func(claim) bool) {
	for _, id := range slices.Backward(slices.Sorted(maps.Keys(t.byID))) {
		if c := t.byID[id]; !c.lost && match(c) {
			t.fail(id, err)
		}
	}
}

// failExcess fails as many held claims of each batch as its update says no longer fit.
func (t *claimTable) failExcess(err error, updates []batchUpdate) {
	excess := map[int64]int64{}
	for _, u := range updates {
		excess[u.number] = u.excess
	}
	t.failWhere(err, func(c claim) bool {
		if c.held {
			excess[c.batch.number]--
		}
		return c.held && excess[c.batch.number] >= 0
	})
}

// failNoWait fails b's claim if it is waiting and must not.
func (t *claimTable) failNoWait(err error, b *batch) {
	if b.kind.noWait && len(b.waiting) > 0 {
		t.fail(b.waiting[0], err)
	}
}

func (t *claimTable) failAllNoWait(err error) {
	for _, b := range t.batches {
		t.failNoWait(err, b)
	}
}

func (t *claimTable) hasReport() bool {
	r := &t.report
	return len(r.Granted)+len(r.Parked)+len(r.Failed)+len(r.Pauses)+len(r.Cleared) > 0
}

func (t *claimTable) takeReport() backend.Report {
	r := t.report
	t.report = backend.Report{}
	return r
}
