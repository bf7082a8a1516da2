package httplimit

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"runtime"
	"sync"
	"time"

	"github.com/atmost/atmost/internal/queue"
)

// watchAfter is how long a body may be open before anything watches for the end of its
// context, or for its being dropped. That costs more than all else that a Transport
// does, and most bodies have ended by then.
const watchAfter = 2 * time.Millisecond

// bodies holds those that are open and not yet watched.
type bodies struct {
	mu    sync.Mutex // guards the watches of the bodies too
	young queue.List[heldBody]
	due   bool // watchYoung is
}

// attach gives resp the body of original, of which it is a copy, and makes that
// end a with outcome. The base holds on to original, so a body that hung from
// there would never be collected.
func (bs *bodies) attach(resp, original *http.Response, a *attempt, outcome error) {
	// After a 101 the body is the connection, which must stay writable and is no
	// request any more.
	if resp.Body = original.Body; resp.Body == http.NoBody || resp.StatusCode == http.StatusSwitchingProtocols {
		a.finish(outcome)
		return
	}
	b := &heldBody{attempt: a, all: bs, resp: resp, original: original, outcome: outcome, unread: resp.ContentLength}
	a.body, resp.Body = original.Body, b
	// Only HTTP/1 marks an empty body as NoBody.
	if resp.ProtoMajor >= 2 && (resp.ContentLength == 0 || resp.Request != nil && resp.Request.Method == http.MethodHead) {
		a.release(outcome)
	} else if b.unread == 0 {
		b.unread = -1 // a base that does not fill it in
	}
	inBubble := simulated()
	bs.mu.Lock()
	defer bs.mu.Unlock()
	if inBubble {
		b.watchContext()
	} else if bs.young.Push(&b.link, b); !bs.due {
		bs.due = true
		time.AfterFunc(watchAfter, bs.watchYoung)
	}
}

func (bs *bodies) watchYoung() {
	bs.mu.Lock()
	defer bs.mu.Unlock()
	bs.due = false
	for b := range bs.young.All {
		bs.young.Remove(&b.link)
		b.watchContext()
		// Closing may block, which would hold up other cleanups.
		b.cleanup = runtime.AddCleanup(b, func(a *attempt) { go a.close(errDropped) }, b.attempt)
	}
}

// simulated reports whether the caller is in a synctest bubble, whose clock has no
// monotonic reading. A cleanup runs outside, where touching its channels is fatal.
func simulated() bool {
	now := time.Now()
	return now == now.Round(0) //nolint:staticcheck // Equal ignores that reading
}

var errDropped = errors.New("httplimit: the body of a response was never closed")

func (a *attempt) close(outcome error) error {
	defer a.finish(outcome)
	return spend(a.body.Close())
}

// A heldBody holds a slot until it ends, or is collected.
type heldBody struct {
	*attempt
	all            *bodies
	resp, original *http.Response
	outcome        error
	unread         int64 // negative if unknown

	link    queue.Link[heldBody]
	unwatch func() bool
	cleanup runtime.Cleanup
}

func (b *heldBody) watchContext() {
	a := b.attempt
	b.unwatch = context.AfterFunc(&a.ctx, func() { a.release(spend(context.Cause(&a.ctx))) })
}

// stopWatching is for a body that is being closed.
func (b *heldBody) stopWatching() {
	b.all.mu.Lock()
	defer b.all.mu.Unlock()
	if b.link.Listed() {
		b.all.young.Remove(&b.link)
	} else if b.unwatch != nil {
		b.unwatch()
		b.cleanup.Stop()
	}
}

func (b *heldBody) Read(p []byte) (int, error) {
	defer runtime.KeepAlive(b)
	if b.unread == 0 { // only trailers are left, which may take any time
		b.stall = 0
	}
	n, err := watchedReader{b.attempt, b.body}.Read(p)
	b.unread -= int64(n)
	switch {
	case errors.Is(err, io.EOF):
		if b.resp.Trailer == nil {
			b.resp.Trailer = b.original.Trailer.Clone()
		} else {
			maps.Copy(b.resp.Trailer, b.original.Trailer)
		}
		b.finish(b.outcome)
	case err != nil:
		err = b.timedOut(err)
		b.release(b.failure(err))
	case b.unread == 0: // a JSON decoder may never ask for the EOF
		b.release(b.outcome)
	}
	return n, spend(err)
}

func (b *heldBody) Close() error {
	defer runtime.KeepAlive(b)
	b.stopWatching()
	return b.close(b.outcome)
}
