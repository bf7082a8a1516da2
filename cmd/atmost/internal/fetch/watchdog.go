package fetch

import (
	"context"
	"sync"
	"time"

	stall "github.com/atmost/atmost/internal/watchdog"
)

// The defaults of Settings.Stall and Settings.FirstByte.
const (
	DefaultStall     = time.Minute
	DefaultFirstByte = 10 * time.Minute
)

// A watchdog ends its context unless it is reset in time.
type watchdog struct {
	ctx    *stall.Context
	parent <-chan struct{} // the Done of the context that ctx derives from
	limit  time.Duration   // of the present wait
	later  time.Duration   // the limit once the body has begun
}

// reset notes that bytes of the body have come.
func (w *watchdog) reset() {
	w.limit = w.later
	w.restart()
}

func (w *watchdog) restart() { w.ctx.Reset(w.limit) }

// pause holds until the next restart.
func (w *watchdog) pause() { w.ctx.Reset(0) }

// stalled reports whether w has gone off.
func (w *watchdog) stalled() bool {
	_, expired := context.Cause(w.ctx).(stall.Expired) //nolint:errorlint // it is never wrapped
	return expired
}

// A watchdogPool reuses watchdogs among attempts that end together, which is all of
// them unless each has a timeout. A new context for each request would cost a
// twentieth of the request.
type watchdogPool struct {
	clock stall.Clock
	mu    sync.Mutex
	idle  []*watchdog
}

// get returns a watchdog whose context ends when ctx does. The first limit holds
// until it is reset. A limit of 0 is none.
func (p *watchdogPool) get(ctx context.Context, first, later time.Duration) (w *watchdog) {
	p.mu.Lock()
	if n := len(p.idle); n > 0 {
		w, p.idle = p.idle[n-1], p.idle[:n-1]
	}
	p.mu.Unlock()
	if w == nil || w.parent != ctx.Done() {
		if w != nil {
			w.ctx.Cancel(context.Canceled)
		}
		w = &watchdog{ctx: new(stall.Context), parent: ctx.Done()}
		w.ctx.Init(ctx, &p.clock)
	}
	w.limit, w.later = first, later
	w.restart()
	return w
}

func (p *watchdogPool) put(w *watchdog) {
	if w.ctx.Reset(0); w.ctx.Err() != nil {
		w.ctx.Cancel(context.Canceled)
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, w)
}
