package httplimit

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/atmost/atmost"
)

// A StatusError is the outcome of a response whose status is 400 or above.
type StatusError struct{ Code int }

// Error returns the status, such as "429 Too Many Requests".
func (e *StatusError) Error() string {
	return strings.TrimSpace(fmt.Sprintf("%d %s", e.Code, http.StatusText(e.Code)))
}

// statusOverloaded is Anthropic's.
const statusOverloaded = 529

// Outcome turns one HTTP exchange into what a task should return, for programs
// that run requests as tasks instead of through a [Transport]. ctx is the
// task's. resp and err are the results of sending req, or err is that of reading
// the body. It does not touch the body.
//
// The result is nil for a status below 400. Otherwise it wraps err or a
// [StatusError], and is [atmost.Throttled] if the server refused for load, and
// [atmost.Final] if another attempt would be useless or unsafe. A quota in the
// headers is passed to [atmost.Quota].
//
// A request that may have been applied is sent again only if it is [Idempotent].
func Outcome(ctx context.Context, req *http.Request, resp *http.Response, err error) error {
	if err == nil {
		_, err = answer(ctx, req, resp)
	} else if hopeless(req, err) || !Idempotent(req) && !unsent(err) {
		err = atmost.Final(err)
	}
	return err
}

// answer is Outcome for a response. It also returns the wait that was asked for.
func answer(ctx context.Context, req *http.Request, resp *http.Response) (time.Duration, error) {
	now := time.Now()
	failed := resp.StatusCode >= http.StatusBadRequest
	var wait time.Duration
	var limited bool
	if failed {
		wait, limited = retryAfter(resp.Header, now)
	}
	if q, ok := announced(resp.Header, now); ok && !limited {
		atmost.Quota(ctx, q.remaining, q.reset)
		if q.remaining == 0 {
			wait, limited = q.reset, true
		}
	}
	if !failed {
		return 0, nil
	}

	safe := Idempotent(req)
	refused, retry := judge(resp.StatusCode, limited, safe)
	if last := resp.Request; !safe && last != nil && last.Method != req.Method {
		retry = false // req was applied, and the status is that of a redirect's GET
	} else if advice, advised := shouldRetry(resp.Header); advised {
		retry = advice && (safe || refused || resp.StatusCode < http.StatusInternalServerError)
	}

	var err error = &StatusError{resp.StatusCode}
	if refused || retry && wait > 0 {
		// A little more than was asked, so that clients do not return together.
		err = atmost.Throttled(err, wait+rand.N(min(wait/100, time.Second, math.MaxInt64-wait)+1))
	}
	if !retry {
		err = atmost.Final(err)
	}
	return wait, err
}

// judge says whether a status is a refusal for load, and whether the request may
// be sent again. limited is whether the headers speak of a limit.
func judge(status int, limited, idempotent bool) (refused, retry bool) {
	switch status {
	case http.StatusTooManyRequests:
		return true, true
	case http.StatusForbidden: // as GitHub does
		return limited, limited
	case http.StatusServiceUnavailable, statusOverloaded: // perhaps from a proxy, after the work was done
		return true, idempotent
	case http.StatusRequestTimeout, http.StatusInternalServerError, http.StatusBadGateway, http.StatusGatewayTimeout:
		return false, idempotent
	}
	return false, false
}

// Idempotent reports whether req may be applied twice: its method says so, or it
// has an Idempotency-Key header.
func Idempotent(req *http.Request) bool {
	switch req.Method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, http.MethodPut, http.MethodDelete, "QUERY":
		return true
	}
	return get(req.Header, "Idempotency-Key") != "" || get(req.Header, "X-Idempotency-Key") != ""
}

// unsent reports whether err shows that no connection was made.
func unsent(err error) bool {
	// A Client's error may be that of a redirect, even to the same URL.
	if _, ok := errors.AsType[*url.Error](err); ok {
		return false
	}
	op, ok := errors.AsType[*net.OpError](err)
	return ok && (op.Op == "dial" || op.Op == "proxyconnect")
}

// hopeless reports whether another attempt would end with err too.
func hopeless(req *http.Request, err error) bool {
	if scheme := req.URL.Scheme; scheme != "http" && scheme != "https" {
		return true
	}
	dns, isDNS := errors.AsType[*net.DNSError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	return isDNS && dns.IsNotFound || untrusted || notTLS || errors.Is(err, http.ErrSchemeMismatch)
}
