package httplimit

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/atmost/atmost"
)

// A body is kept while its request waits for another attempt. A response whose
// body is longer or slower than this goes to the caller instead.
const (
	maxDetached   = 1 << 20
	detachTimeout = 5 * time.Second
)

// detach reads resp's body into memory, which frees its connection for reuse, and
// reports whether that was all of it. Either way the body reads as it would have.
func detach(resp *http.Response) bool {
	if resp.Body == http.NoBody {
		return true
	}
	b := &prefetchedBody{Closer: resp.Body, ready: make(chan struct{})}
	go b.prefetch(resp.Body)
	resp.Body = b
	select {
	case <-b.ready:
		if b.whole {
			_ = b.Close()
			resp.Body = io.NopCloser(b.content)
		}
		return b.whole
	case <-time.After(detachTimeout):
		return false
	}
}

// A prefetchedBody is one whose start is being read ahead. Closing it ends that.
type prefetchedBody struct {
	io.Closer
	ready   chan struct{} // closed once the rest is set
	content io.Reader
	whole   bool // content is all in memory
}

func (b *prefetchedBody) prefetch(body io.Reader) {
	defer close(b.ready)
	start, err := io.ReadAll(io.LimitReader(body, maxDetached+1))
	if b.whole = len(start) <= maxDetached; b.whole || err != nil {
		body = failedReader{cmp.Or(err, io.EOF)}
	}
	b.content = io.MultiReader(bytes.NewReader(start), body)
}

func (b *prefetchedBody) Read(p []byte) (int, error) {
	<-b.ready
	return b.content.Read(p)
}

type failedReader struct{ err error }

func (r failedReader) Read([]byte) (int, error) { return 0, r.err }

// attach makes resp give slot back, with outcome, when its body ends.
func attach(ctx context.Context, resp *http.Response, slot atmost.Slot, outcome error) {
	// Only HTTP/1 marks an empty body as NoBody. After a 101 the body is the
	// connection, which must stay writable and is no request any more.
	empty := resp.Body == http.NoBody ||
		resp.ProtoMajor >= 2 && (resp.ContentLength == 0 || resp.Request != nil && resp.Request.Method == http.MethodHead)
	if empty || resp.StatusCode == http.StatusSwitchingProtocols {
		slot.Done(outcome)
		return
	}
	b := &heldBody{body: resp.Body, slot: slot, outcome: outcome, unread: resp.ContentLength}
	if b.unread == 0 {
		b.unread = -1 // a base that does not fill it in
	}
	if ctx.Done() != nil {
		b.unwatch = context.AfterFunc(ctx, func() { slot.Done(context.Cause(ctx)) })
	}
	resp.Body = b
}

// A heldBody holds a slot. Only the first release of that counts.
type heldBody struct {
	body    io.ReadCloser
	slot    atmost.Slot
	outcome error
	unread  int64 // negative if unknown
	unwatch func() bool
}

func (b *heldBody) Read(p []byte) (int, error) {
	whole := b.unread == 0
	n, err := b.body.Read(p)
	b.unread -= int64(n)
	switch {
	case whole && errors.Is(err, context.Canceled):
		return n, io.EOF // giving the slot back may have ended its context
	case b.unread == 0 || errors.Is(err, io.EOF): // a JSON decoder may never ask for the EOF
		b.release(b.outcome)
	case err != nil:
		b.release(err)
	}
	return n, err
}

func (b *heldBody) Close() error {
	defer b.release(b.outcome)
	return b.body.Close()
}

func (b *heldBody) release(outcome error) {
	if b.unwatch != nil {
		b.unwatch()
	}
	b.slot.Done(outcome)
}
