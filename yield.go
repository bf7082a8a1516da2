package atmost

import (
	"context"
	"math"
)

// Yield frees the calling task's slots, those of its key too, while fn runs.
// It returns fn's error once the task has them back, even if ctx has ended.
// Outside a task it just calls fn.
//
// A task must wait for other tasks of its limiter inside Yield. Otherwise all
// slots can end up with tasks that wait for tasks that wait for a slot.
//
//	err := atmost.Yield(ctx, func(ctx context.Context) error {
//		sizes, err = atmost.Map(ctx, l, children, size)
//		return err
//	})
//
// Work submitted with the context that fn is given goes ahead of other waiting
// tasks, so that started parents finish before new ones begin.
//
// If calls by one task overlap, the last to end takes the slots back. If the
// task runs inside a task of another limiter, that one keeps its slots.
func Yield(ctx context.Context, fn func(context.Context) error) error {
	if fn == nil {
		return nilFunction("Yield")
	}
	c, _ := ctx.Value(innermost{}).(*taskContext)
	if c == nil {
		return fn(ctx)
	}
	c = c.identity()
	h := c.holder
	if !h.yield(c) {
		return fn(ctx)
	}
	defer h.unyield(c)
	b := newBinding(ctx, h)
	b.yielder = c
	return fn(&b.first[0])
}

// yield gives up the slots of c's task, and reports false if that has ended.
func (h *holder) yield(c *taskContext) bool {
	l := h.l
	l.lock()
	defer l.unlock()
	if !c.live() {
		return false
	}
	if h.yields++; h.yielded {
		l.stopResuming(h) // that call is no longer the last
	} else {
		k, weight := l.slotsOf(h)
		h.yielded = true
		l.yielded++
		l.countStop(k)
		l.freeSlots(k, weight)
		if h.record != nil {
			l.releaseLease(h.record)
		}
		l.review(k)
	}
	l.admit()
	return true
}

// unyield waits for the slots of c's task, ahead of every task that has not started.
func (h *holder) unyield(c *taskContext) {
	l := h.l
	l.lock()
	if !c.live() {
		l.unlock()
		return
	}
	if h.yields--; h.yields > 0 {
		l.unlock()
		return
	}
	answer := make(chan error, 1)
	t := newRecord(&defaultSpec)
	t.resumes, t.holder, t.answer = true, h, answer
	t.lane, t.weight = l.slotsOf(h)
	t.key, t.depth = t.lane.key, math.MaxInt
	h.resume = t
	if l.member != nil { // the slots here may be with claims that are to come after it
		l.takeSlots(t.lane, t.weight)
		l.claim(t)
		l.review(t.lane)
	} else {
		l.schedule(t)
	}
	l.admit()
	l.unlock()
	<-answer //nolint:errcheck // always nil
}

// resumed returns the slots that t has won to the task that it stands for.
func (l *Limiter) resumed(t *task) {
	h := t.holder
	h.resume, t.state = nil, ended
	l.passLease(t, h.record)
	t.tell(nil)
	l.recycleTask(t)
	h.yielded = false
	l.yielded--
	l.running++
	t.lane.running++
}

// abandonYield is for a task that ended while a goroutine it left behind was in Yield.
func (l *Limiter) abandonYield(h *holder) {
	h.yields, h.yielded = 0, false
	l.yielded--
	l.stopResuming(h)
}

// stopResuming lets the call that waits for h's slots, if any, return without them.
func (l *Limiter) stopResuming(h *holder) {
	t := h.resume
	if t == nil {
		return
	}
	h.resume = nil
	if t.state == claiming {
		l.unclaim(t)
	}
	t.place.leave()
	l.review(t.lane)
	t.tell(nil)
}
