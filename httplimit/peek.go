package httplimit

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"slices"
	"sync/atomic"
	"time"
)

// This file reads the start of a body, which afterwards reads as it would have.

// peek reads resp's body for as long as more asks, or until patience runs out, and
// then it returns nothing. whole is whether the body has ended or failed.
func peek(resp *http.Response, patience time.Duration, more func(start []byte) bool) (start []byte, whole bool) {
	b := &peekedBody{recorder: recorder{body: resp.Body}, ready: make(chan struct{})}
	if earlier, ok := resp.Body.(*peekedBody); ok && earlier.atRest() {
		if earlier.err != nil {
			return earlier.start, true
		}
		b.recorder = earlier.recorder
	}
	resp.Body = b
	go func() {
		defer close(b.ready)
		for b.fill(); b.err == nil && !b.late.Load() && more(b.start); {
			b.fill()
		}
	}()
	timer := time.NewTimer(patience)
	defer timer.Stop()
	select {
	case <-b.ready:
		return b.start, b.err != nil
	case <-timer.C:
		b.late.Store(true)
		return nil, false
	}
}

// A recorder keeps what has been read from a body.
type recorder struct {
	body  io.ReadCloser
	start []byte
	err   error // that followed start
}

func (r *recorder) Read(p []byte) (n int, err error) {
	if r.err == nil {
		n, r.err = r.body.Read(p)
		r.start = append(r.start, p[:n]...)
	}
	return n, r.err
}

// fill reads once.
func (r *recorder) fill() {
	r.start = slices.Grow(r.start, bytes.MinRead)
	var n int
	n, r.err = r.body.Read(r.start[len(r.start):cap(r.start)])
	r.start = r.start[:len(r.start)+n]
}

// A peekedBody replays its recorder, and goes on from there. Closing it ends a peek.
type peekedBody struct {
	recorder
	ready chan struct{} // closed once the recorder is at rest
	late  atomic.Bool   // so the read that is under way is the last
}

func (b *peekedBody) atRest() bool {
	select {
	case <-b.ready:
		return true
	default:
		return false
	}
}

func (b *peekedBody) Read(p []byte) (int, error) {
	<-b.ready
	n := copy(p, b.start)
	if b.start = b.start[n:]; len(b.start) > 0 {
		return n, nil
	}
	if n > 0 || b.err != nil {
		return n, spend(b.err)
	}
	return b.body.Read(p)
}

func (b *peekedBody) Close() error { return b.body.Close() }

// show calls fn with a copy of resp whose body it may read and close.
func show(a *attempt, resp, copied *http.Response, fn func(*http.Response) error) error {
	b := &peekedBody{recorder: recorder{body: resp.Body}, ready: make(chan struct{})}
	close(b.ready)
	shown := *copied
	shown.Body = io.NopCloser(watchedReader{a, &b.recorder})
	returned := false
	defer func() {
		if !returned {
			_ = resp.Body.Close()
		}
	}()
	err := fn(&shown)
	if returned = true; len(b.start) > 0 || b.err != nil && !errors.Is(b.err, io.EOF) {
		resp.Body = b
	}
	return err
}

// A body is kept while its request waits for another attempt. A response whose
// body is longer or slower than this goes to the caller instead.
const (
	maxDetached   = 1 << 20
	detachTimeout = 5 * time.Second
)

// detach reads resp's body into memory, which frees its connection for reuse, and
// reports whether that was all of it.
func detach(resp *http.Response) bool {
	if resp.Body == http.NoBody {
		return true
	}
	_, whole := peek(resp, detachTimeout, func(start []byte) bool { return len(start) <= maxDetached })
	if whole {
		_ = resp.Body.Close()
		resp.Body = io.NopCloser(resp.Body)
	}
	return whole
}
