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
	// [atmost.Weight] or [atmost.Timeout], or another [atmost.MaxWait]. Next runs
	// once, whatever [atmost.Retry] says. A response cannot be shared, so a request
	// that joins another through [atmost.Unique] is answered with 500.
	Options func(*http.Request) []atmost.TaskOption

	// Refuse, if not nil, is offered each request that is not admitted, with the
	// limiter's error. It writes the answer and returns true, or writes nothing and
	// returns false for the usual one. [atmost.OverKeyLimit] tells a client that is
	// over its own limits, and deserves a 429, from a server that is full.
	Refuse func(w http.ResponseWriter, r *http.Request, err error) (answered bool)
}

const defaultMaxWait = 250 * time.Millisecond

var errJoined = errors.New("it joined another through atmost.Unique, and a response cannot be shared")

// ServeHTTP runs Next as a task, which may wait for other tasks of the limiter.
// A panic in Next counts as a failure, and continues.
func (h Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if h.Limiter == nil || h.Next == nil {
		panic("httplimit: a Handler needs a Limiter and a Next")
	}
	opts := []atmost.TaskOption{atmost.MaxWait(max(cmp.Or(h.MaxWait, defaultMaxWait), 0))}
	if h.Options != nil {
		opts = append(append(make([]atmost.TaskOption, 0, 4), opts...), h.Options(r)...) // on the stack
	}
	served := false
	err := h.Limiter.Do(r.Context(), func(ctx context.Context) error {
		served = true
		admitted := r.WithContext(ctx)
		defer removeUploads(admitted, r)
		h.Next.ServeHTTP(w, admitted)
		return nil // an error could have it run again
	}, opts...)
	switch {
	case served:
	case err != nil && h.Refuse != nil && h.Refuse(w, r, err):
	case overloaded(r.Context(), err):
		w.Header().Set("Retry-After", "1")
		w.Header().Set("X-Should-Retry", "true")
		http.Error(w, "The server is busy. Try again shortly.", http.StatusServiceUnavailable)
	default:
		log.Printf("httplimit: cannot admit a request: %v", cmp.Or(err, errJoined))
		http.Error(w, "The request cannot be admitted.", http.StatusInternalServerError)
	}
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
