package sched

import (
	"cmp"

	"github.com/atmost/atmost/internal/queue"
	"github.com/atmost/atmost/internal/rule"
)

// A key is the queues and the limits of one name. Tasks without a name share one.
type key[T any] struct {
	count
	waiting int // jobs that have not started
	tasks   int // Tasks that refer to it
	parked  int

	// Slots that are held or lent, by the Loans of their tasks. As at a level, no
	// more than the limit are open at each, so lent ones only serve subtasks.
	open       int
	openNested []int

	top      lane[T]
	nested   []*lane[T] // by depth
	resuming *lane[T]

	limit       int // of its slots, or 0
	rules       []rule.Rule
	pausedUntil rule.Time
	gaveUp      error // refuses new tasks while it is paused

	name  string
	node  queue.Node[key[T]]
	idle  queue.Link[key[T]]
	bound queue.Entry[key[T]] // by the time until which a window binds it
}

// A lane is the queue of one key at one level.
//
// Only lanes compete for slots, and only while their first task could use one.
// That is how a full key blocks no other, at no cost for each blocked task.
type lane[T any] struct {
	queue    queue.Priority[Task[T]]
	entry    queue.Entry[lane[T]] // in its level's ready or held queue
	aging    *queue.Entry[lane[T]]
	order    int64 // of the latest arrival
	servedAt rule.Time
	ready    bool
	probes   uint8 // that have been lifted
}

// laneOf returns the lane in which t stands, making it if need be.
func (k *key[T]) laneOf(t *Task[T]) *lane[T] {
	switch depth := min(int(t.nesting.Depth), deepest); {
	case t.resuming:
		if k.resuming == nil {
			k.resuming = new(lane[T])
		}
		return k.resuming
	case depth > 0:
		for len(k.nested) < depth {
			k.nested = append(k.nested, new(lane[T]))
		}
		return k.nested[depth-1]
	}
	return &k.top
}

// lanes yields k's lanes: that of resuming tasks, and then from the top down.
func (k *key[T]) lanes(yield func(*lane[T]) bool) {
	if k.resuming != nil && !yield(k.resuming) || !yield(&k.top) {
		return
	}
	for _, l := range k.nested {
		if !yield(l) {
			return
		}
	}
}

func (k *key[T]) openAt(loans int16) *int {
	if loans == 0 {
		return &k.open
	}
	for len(k.openNested) < int(loans) {
		k.openNested = append(k.openNested, 0)
	}
	return &k.openNested[loans-1]
}

// remembers reports whether k is worth keeping without tasks.
func (k *key[T]) remembers(now rule.Time) bool {
	for _, r := range k.rules {
		if !r.Idle(now) {
			return true
		}
	}
	return k.pausedUntil > now
}

// keys is the table of keys.
type keys[T any] struct {
	unnamed  key[T]
	named    queue.Table[key[T]]
	idle     queue.List[key[T]]     // without tasks but remembered, least recently used first
	bound    queue.Priority[key[T]] // without tasks, and not to be forgotten while a window binds
	spare    *queue.Stock[key[T]]
	policy   Policy
	rated    bool               // some key has or had a window
	horizon  rule.Time          // the end of the latest pause
	newRules func() []rule.Rule // nil if keys have none
}

// Spares are unused keys, for one scheduler at a time.
type Spares[T any] struct{ keys queue.Stock[key[T]] }

// Lend has s take its keys from p, until Reclaim.
func (p *Spares[T]) Lend(s *Scheduler[T]) { s.keys.spare = &p.keys }

// Reclaim undoes Lend.
func (*Spares[T]) Reclaim(s *Scheduler[T]) { s.keys.spare = nil }

// maxIdleKeys bounds the keys that are remembered without tasks.
const maxIdleKeys = 10_000

// find returns the key of that name, or nil.
func (ks *keys[T]) find(name string) *key[T] {
	if name == "" {
		return &ks.unnamed
	}
	return ks.lookUp(name, queue.Hash(name))
}

func (ks *keys[T]) lookUp(name string, hash uint64) *key[T] {
	return ks.named.Find(hash, func(k *key[T]) bool { return k.name == name })
}

// use returns the key of that name, making it if need be. The caller must give
// it a task, or retire it.
func (ks *keys[T]) use(name string) *key[T] {
	if name == "" {
		return &ks.unnamed
	}
	hash := queue.Hash(name)
	k := ks.lookUp(name, hash)
	if k == nil {
		k = ks.spare.Get()
		k.name, k.node.Hash = name, hash
		ks.named.Add(&k.node, k)
		if ks.newRules != nil {
			k.rules = ks.newRules()
		}
		ks.configure(k)
	} else if k.idle.Listed() {
		ks.idle.Remove(&k.idle)
	}
	k.bound.Leave()
	return k
}

// configure gives k the limits that the policy has for it.
func (ks *keys[T]) configure(k *key[T]) {
	l := ks.policy.Of(k.name)
	k.limit = l.Slots
	if rates := ks.policy.enforced(l.Rates); len(rates) > 0 || ks.rated {
		k.rules, ks.rated = rule.WithRates(k.rules, rates), true
	}
}

// expire retires the keys that no window binds any more.
func (ks *keys[T]) expire(now rule.Time) {
	for k := ks.bound.First(); k != nil && rule.Time(k.bound.Order) <= now; k = ks.bound.First() {
		k.bound.Leave()
		ks.retire(k, now)
	}
}

// pause keeps k from starting anything before until.
func (ks *keys[T]) pause(k *key[T], now, until rule.Time) {
	if k.pausedUntil <= now {
		k.gaveUp = nil
	}
	k.pausedUntil, ks.horizon = max(k.pausedUntil, until), max(ks.horizon, until)
}

// retire forgets a key that has no tasks, unless it has something to remember.
// Idle keys expire here too, so that they need no timer.
func (ks *keys[T]) retire(k *key[T], now rule.Time) {
	if k == &ks.unnamed {
		return
	}
	var until rule.Time
	for w := range rule.Windows(k.rules) {
		until = max(until, w.BindsUntil())
	}
	if until > now {
		k.bound.Order = int64(until)
		ks.bound.Push(&k.bound, k)
		return
	}
	if k.remembers(now) {
		ks.idle.Push(&k.idle, k)
	} else {
		ks.delete(k)
	}
	for old := range ks.idle.All {
		if ks.idle.Len() <= maxIdleKeys && old.remembers(now) {
			break
		}
		ks.idle.Remove(&old.idle)
		ks.delete(old)
	}
}

func (ks *keys[T]) delete(k *key[T]) {
	ks.named.Remove(&k.node)
	*k = key[T]{}
	ks.spare.Put(k)
}

// ceiling returns the most slots that k may use, given the limiter's.
func (k *key[T]) ceiling(slots int) int { return min(slots, cmp.Or(k.limit, slots)) }
