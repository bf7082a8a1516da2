package engine

import (
	"sync"
	"sync/atomic"
)

// permits are plain slots that stay with their runners between tasks. While nothing
// waits, a caller takes one and gives it back without the lock, and mostly on the
// same core. To the scheduler they are all in use, until catchUp revokes them.
type permits struct {
	cache  sync.Pool // of runners whose task has ended; they may have been revoked since
	issued []*runner // under the lock
}

// maxPermits bounds those that are issued, as the cache may lose some.
const maxPermits = 256

// A tenure is the generation of the Slot that may release a runner, above the
// bits of a permit.
type tenure struct {
	word    atomic.Uint64
	counted uint64 // the generation when its permit was issued
}

const (
	permitBusy = 1 << iota
	permitIdle
	generationStep
)

func (t *tenure) generation() uint64 { return t.word.Load() &^ (permitBusy | permitIdle) }

// take returns a runner or nil, and its generation if it has a slot.
func (ps *permits) take() (w *runner, generation uint64, ok bool) {
	if w, _ = ps.cache.Get().(*runner); w == nil {
		return nil, 0, false
	}
	generation = w.tenure.generation()
	return w, generation, w.tenure.word.CompareAndSwap(generation|permitIdle, generation|permitBusy)
}

// giveBack ends s with success, if it has a permit. Its context must have ended.
func (ps *permits) giveBack(s Slot) bool {
	w := s.runner
	if word := &w.tenure.word; word.Load() != s.generation|permitBusy || !word.CompareAndSwap(s.generation|permitBusy, s.generation+generationStep|permitIdle) {
		return false
	}
	w.contexts.drop()
	ps.cache.Put(w)
	return true
}

// issue lets w keep the plain slot that it has been given, if nothing needs to hear
// when the engine is next idle.
func (ps *permits) issue(st *state, w *runner) {
	if st.sched.Counts().Tasks+st.signals.busy+st.events.delivering > 0 || st.signals.idle != nil || st.signals.raised != nil {
		return
	}
	if st.dirty {
		st.rest()
	}
	if len(ps.issued) == maxPermits {
		ps.revokeAll(st)
	}
	w.wake, w.next, w.tenure.counted = nil, nil, w.tenure.generation()
	w.tenure.word.Store(w.tenure.counted | permitBusy)
	ps.issued = append(ps.issued, w)
}

// revokeAll is inlined, as nearly every round of the lock calls it for nothing.
func (ps *permits) revokeAll(st *state) {
	for len(ps.issued) > 0 {
		ps.revokeLast(st)
	}
}

func (ps *permits) revokeLast(st *state) {
	last := len(ps.issued) - 1
	ps.issued[last].revoke(st)
	ps.issued[last], ps.issued = nil, ps.issued[:last]
}

// revoke counts the tasks that have used w's permit, if it has one. A slot that
// is in use becomes an ordinary one.
func (w *runner) revoke(st *state) {
	t := &w.tenure
	for word := t.word.Load(); word%generationStep != 0; word = t.word.Load() {
		if !t.word.CompareAndSwap(word, word-word%generationStep) {
			continue
		}
		ended := int64((word - t.counted) / generationStep)
		st.totals.Started += ended
		if st.totals.Succeeded += ended; word&permitIdle != 0 {
			st.totals.Started--
			st.sched.CountPlain(0, -1)
		}
	}
}
