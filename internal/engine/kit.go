package engine

import (
	"sync"

	"github.com/atmost/atmost/internal/queue"
	"github.com/atmost/atmost/internal/sched"
)

// A kit is the memory that a busy engine uses again and again. It is borrowed, so
// that an idle engine keeps none and a new one need not allocate it.
type kit struct {
	granted queue.Ring[granted] // in the workers, while it is borrowed
	records queue.Stock[record]
	keys    sched.Spares[record]
}

var kits = sync.Pool{New: func() any { return new(kit) }}

// equip must come before a record is made or a task is granted.
func (st *state) equip() {
	if st.kit == nil {
		st.kit = borrowKit(st)
	}
}

func borrowKit(st *state) *kit {
	k := kits.Get().(*kit)
	st.workers.granted = k.granted
	k.keys.Lend(&st.sched)
	return k
}

// giveBack is for an engine without records or granted tasks.
func (k *kit) giveBack(st *state) {
	k.granted, st.workers.granted, st.kit = st.workers.granted, queue.Ring[granted]{}, nil
	k.keys.Reclaim(&st.sched)
	kits.Put(k)
}
