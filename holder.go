package atmost

import "sync/atomic"

// A holder stands for whoever executes a record: a worker, or the owner of a Slot.
// It serves one task after another.
type holder struct {
	ticket
	l *Limiter

	// current identifies the task. A context that outlives its task is thereby
	// told from a live one, and cannot yield the slot of the next.
	current   atomic.Pointer[taskContext]
	binding   *binding
	contexts  []taskContext // of binding
	handedOut int

	yields  int   // calls of Yield whose function is running
	yielded bool  // the task's slots are given up
	resume  *task // in line to get them back

	generation uint64     // of the Slot that may release it
	queued     *task      // the record that its owner waits on
	answer     chan error // see task.answer
	next       *holder    // among the spare ones
}

func (l *Limiter) newHolder() *holder {
	h := l.spareHolders
	if h == nil {
		return &holder{l: l}
	}
	l.spareHolders = h.next
	return h
}

func (l *Limiter) recycleHolder(h *holder) {
	if h.binding != nil || h.queued != nil || h.record != nil {
		h.ticket, h.binding, h.contexts, h.queued = ticket{}, nil, nil, nil
	}
	h.depth = 0
	if h.next = l.spareHolders; h.next != nil || h.answer != nil {
		l.untidy = true
	}
	l.spareHolders = h
}

// awaits returns the channel on which h's owner hears of t.
func (h *holder) awaits(t *task) chan error {
	h.queued = t
	if h.answer == nil {
		h.answer = make(chan error, 1)
	}
	return h.answer
}
