package httplimit

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"runtime"
	"time"
)

// attach gives resp the body of original, of which it is a copy, and makes that
// end a with outcome. The base holds on to original, so a body that hung from
// there would never be collected.
func attach(resp, original *http.Response, a *attempt, outcome error) {
	// After a 101 the body is the connection, which must stay writable and is no
	// request any more.
	if resp.Body = original.Body; resp.Body == http.NoBody || resp.StatusCode == http.StatusSwitchingProtocols {
		a.finish(outcome)
		return
	}
	h := &hold{attempt: a, body: original.Body}
	b := &heldBody{hold: h, resp: resp, original: original, outcome: outcome, unread: resp.ContentLength, stall: a.stall}
	resp.Body = b
	// Only HTTP/1 marks an empty body as NoBody.
	if resp.ProtoMajor >= 2 && (resp.ContentLength == 0 || resp.Request != nil && resp.Request.Method == http.MethodHead) {
		a.release(outcome)
	} else if b.unread == 0 {
		b.unread = -1 // a base that does not fill it in
	}
	if resp.ContentLength <= 0 { // it may be a stream, and silent for any time
		b.stall = 0
	}
	h.unwatch = context.AfterFunc(&a.ctx, func() { a.release(spend(context.Cause(&a.ctx))) })
	if !simulated() {
		// Closing may block, which would hold up other cleanups.
		b.cleanup = runtime.AddCleanup(b, func(h *hold) { go h.close(errDropped) }, h)
	}
}

// simulated reports whether the caller is in a synctest bubble, whose clock has no
// monotonic reading. A cleanup runs outside, where touching its channels is fatal.
func simulated() bool {
	now := time.Now()
	return now == now.Round(0) //nolint:staticcheck // Equal ignores that reading
}

var errDropped = errors.New("httplimit: the body of a response was never closed")

// A hold is what a body must give back. It must not lead to its heldBody.
type hold struct {
	*attempt
	body    io.ReadCloser
	unwatch func() bool
}

func (h *hold) close(outcome error) error {
	h.unwatch()
	defer h.finish(outcome)
	return spend(h.body.Close())
}

// A heldBody holds a slot until it ends, or is collected.
type heldBody struct {
	*hold
	resp, original *http.Response
	outcome        error
	unread         int64         // negative if unknown
	stall          time.Duration // the limit of each Read
	cleanup        runtime.Cleanup
}

func (b *heldBody) Read(p []byte) (int, error) {
	defer runtime.KeepAlive(b)
	if b.stall > 0 {
		b.ctx.Reset(b.stall)
		defer b.ctx.Reset(0)
	}
	n, err := b.body.Read(p)
	b.unread -= int64(n)
	switch {
	case errors.Is(err, io.EOF):
		if b.resp.Trailer == nil {
			b.resp.Trailer = b.original.Trailer.Clone()
		} else {
			maps.Copy(b.resp.Trailer, b.original.Trailer)
		}
		b.unwatch()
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
	b.cleanup.Stop()
	return b.close(b.outcome)
}
