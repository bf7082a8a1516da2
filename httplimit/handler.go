package httplimit

import (
	"cmp"
	"context"
	"errors"
	"log"
	"net/http"
	"time"

	"github.com/atmost/atmost"
)

// A Handler serves requests within the limits of a limiter, and sheds the rest.
//
// A request that gets no slot within MaxWait is answered with 503 and
// "Retry-After: 1". A long queue would only serve clients that have left. The
// answer also has "X-Should-Retry: true", which tells a [Transport] that the
// request was not applied.
type Handler struct {
	Limiter *atmost.Limiter
	Next    http.Handler

	// MaxWait is how long a request may wait for a slot. Zero means 250 ms, and
	// a negative duration not at all.
	MaxWait time.Duration

	// Options, if not nil, gives a request its [atmost.Key], [atmost.Priority],
	// [atmost.Weight] or [atmost.Timeout].
	Options func(*http.Request) []atmost.TaskOption
}

const defaultMaxWait = 250 * time.Millisecond

var errShed = errors.New("httplimit: no slot in time")

// ServeHTTP calls Next with a slot. The request's context is that of a task, so
// it works with [atmost.Yield].
func (h Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if h.Limiter == nil || h.Next == nil {
		panic("httplimit: a Handler needs a Limiter and a Next")
	}
	var opts []atmost.TaskOption
	if h.Options != nil {
		opts = h.Options(r)
	}
	// Not a deadline, which would go on to limit Next.
	ctx, cancel := context.WithCancelCause(r.Context())
	defer cancel(nil)
	inTime := func() bool { return true }
	if h.MaxWait < 0 {
		opts = append(opts[:len(opts):len(opts)], atmost.NoWait())
	} else {
		inTime = time.AfterFunc(cmp.Or(h.MaxWait, defaultMaxWait), func() { cancel(errShed) }).Stop
		defer inTime()
	}

	slot, err := h.Limiter.Acquire(ctx, opts...)
	if err == nil {
		defer slot.Release()
		if inTime() {
			admitted := r.WithContext(slot.Context())
			defer removeUploads(admitted, r)
			h.Next.ServeHTTP(w, admitted)
			return
		}
	} else if !overloaded(ctx, err) {
		log.Printf("httplimit: cannot admit a request: %v", err)
		http.Error(w, "The request cannot be admitted.", http.StatusInternalServerError)
		return
	}
	w.Header().Set("Retry-After", "1")
	w.Header().Set("X-Should-Retry", "true")
	http.Error(w, "The server is busy. Try again shortly.", http.StatusServiceUnavailable)
}

// removeUploads deletes the files of a form that was parsed from a copy of a
// request. The server does so only for the original.
func removeUploads(copied, original *http.Request) {
	if form := copied.MultipartForm; form != nil && form != original.MultipartForm {
		_ = form.RemoveAll()
	}
}

// overloaded tells a lack of room from options that can never be admitted.
func overloaded(ctx context.Context, err error) bool {
	for _, cause := range []error{atmost.ErrBusy, atmost.ErrQueueFull, atmost.ErrDropped, atmost.ErrCleared, atmost.ErrClosed, atmost.ErrGaveUp} {
		if errors.Is(err, cause) {
			return true
		}
	}
	return ctx.Err() != nil
}
