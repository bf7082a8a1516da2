package httplimit

import (
	"errors"
	"fmt"
	"io"
	"net/http"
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

// A body this short is written at once. Wrapped, it would cost a packet of its own.
const shortUpload = 64 << 10

// watchUpload has req's body, and those from its GetBody, hold off a's stall limit.
// stream is whether the caller gave it no GetBody, so that it may be slow to read.
func watchUpload(req *http.Request, a *attempt, stream bool) {
	if a.stall == 0 || !hasBody(req) || req.ContentLength > 0 && req.ContentLength <= shortUpload && !stream {
		return
	}
	limit := a.stall
	req.Body = &watchedUpload{req.Body, a, limit}
	if get := req.GetBody; get != nil {
		req.GetBody = func() (io.ReadCloser, error) {
			body, err := get()
			if err != nil {
				return nil, err
			}
			return &watchedUpload{body, a, limit}, nil
		}
	}
}

// A watchedUpload does not count the time for which its source is slow.
type watchedUpload struct {
	io.ReadCloser
	a     *attempt
	limit time.Duration
}

func (u *watchedUpload) Read(p []byte) (int, error) {
	u.a.whileUnanswered(0)
	defer u.a.whileUnanswered(u.limit)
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
