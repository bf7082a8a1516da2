package httplimit

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/atmost/atmost/internal/watchdog"
)

// A long poll cannot be told from a host that hangs, except that such a host has
// never answered. Two attempts at firstStall end within four minutes.
const (
	firstStall   = 100 * time.Second
	defaultStall = 15 * time.Minute
)

// stallLimit returns how long a server may leave req waiting, or 0 for ever.
func (t *Transport) stallLimit(req *http.Request, hasDeadline, answered bool) time.Duration {
	switch {
	case t.Stall != 0:
		return max(t.Stall, 0)
	case hasDeadline || t.baseTimesOut:
		return 0
	case !answered && readOnly(req):
		return firstStall
	}
	return defaultStall
}

// A watchedReader reads a response's body within its attempt's stall limit.
type watchedReader struct {
	a    *attempt
	body io.Reader
}

func (r watchedReader) Read(p []byte) (int, error) {
	if r.a.stall > 0 {
		r.a.ctx.Reset(r.a.stall)
		defer r.a.ctx.Reset(0)
	}
	return r.body.Read(p)
}

// A body this short is written at once. Wrapped, it would cost a packet of its own.
const shortUpload = 64 << 10

// An uploadWatch lets a request's body hold off the stall limit until the response begins.
type uploadWatch struct {
	ctx   *watchdog.Context
	limit time.Duration

	mu      sync.Mutex
	stopped bool
}

// watchUpload has req's body watched, and those from its GetBody, or returns nil if there
// is no need. stream is whether the caller gave it no GetBody, so that it may be slow to read.
func watchUpload(req *http.Request, a *attempt, stream bool) *uploadWatch {
	if a.stall == 0 || !hasBody(req) || req.ContentLength > 0 && req.ContentLength <= shortUpload && !stream {
		return nil
	}
	w := &uploadWatch{ctx: &a.ctx, limit: a.stall}
	req.Body = &watchedUpload{req.Body, w}
	if get := req.GetBody; get != nil {
		req.GetBody = func() (io.ReadCloser, error) {
			body, err := get()
			if err != nil {
				return nil, err
			}
			return &watchedUpload{body, w}, nil
		}
	}
	return w
}

func (w *uploadWatch) reset(limit time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.stopped {
		w.ctx.Reset(limit)
	}
}

func (w *uploadWatch) stop() {
	if w != nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.stopped = true
	}
}

// A watchedUpload does not count the time for which its source is slow.
type watchedUpload struct {
	io.ReadCloser
	watch *uploadWatch
}

func (u *watchedUpload) Read(p []byte) (int, error) {
	u.watch.reset(0)
	defer u.watch.reset(u.watch.limit)
	return u.ReadCloser.Read(p)
}

// A stallError says how to allow for a longer wait.
type stallError struct{ watchdog.Expired }

func (e stallError) Error() string {
	return fmt.Sprintf("httplimit: the server was silent for %v; to wait longer, set Transport.Stall or a deadline", e.Limit)
}

func explainStall(cause error) error {
	if expired, ok := errors.AsType[watchdog.Expired](cause); ok {
		return stallError{expired}
	}
	return cause
}
