package httplimit

import (
	"cmp"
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

// A StatusError is the outcome of a response whose status is 400 or above, or that
// says in another way that the request was not served.
type StatusError struct {
	Code int
	// Message is what the server said, on one short line, if that and not the
	// status decided the outcome.
	Message string

	unapplied bool
}

// Error returns the status, such as "429 Too Many Requests", and the message.
func (e *StatusError) Error() string {
	status := strings.TrimSpace(fmt.Sprintf("%d %s", e.Code, http.StatusText(e.Code)))
	if e.Message != "" {
		return status + ": " + e.Message
	}
	return status
}

// Outcome turns one HTTP exchange into what a task should return, for programs
// that run requests as tasks instead of through a [Transport]. ctx is the
// task's. resp and err are the results of sending req, or err is that of reading
// the body. Call it before reading the body: it may look at the start, and then
// replaces resp.Body with one that reads the same. The look covers 16 KiB. It waits up
// to a second for a 400, 403 or 429, and 100 ms for a 200 that is short or JSON and
// answers a POST to a path with "graphql" in it.
//
// The result is nil if the request was served, which a few services deny with a
// 200. Otherwise it wraps err or a [StatusError]. It is [atmost.Throttled] if the
// server refused for load, [atmost.MaybeThrottled] for a bare 403, [atmost.GiveUp]
// for a spent account, and [atmost.Final] if another attempt would be useless or
// unsafe. A quota in the headers is passed to [atmost.Quota], and one of tokens to
// [atmost.Bucket], for which the task should have a cost in [Tokens].
//
// A request that may have been applied is sent again only if it is [Idempotent].
// That goes for any error of an [http.Client], which hides whether a redirect came first.
// Up to 1% is added at random to a wait that the server names.
func Outcome(ctx context.Context, req *http.Request, resp *http.Response, err error) error {
	switch {
	case err == nil:
		_, err = answer(ctx, req, resp, sideQuota(req.URL, nil) != "")
	case hopeless(req, err):
		err = atmost.Final(err)
	case Idempotent(req) || NotApplied(err):
	case ctx.Err() != nil || errors.Is(err, atmost.ErrFinal):
		err = atmost.Final(err)
	default:
		err = atmost.Final(atmost.Throttled(err, 0))
	}
	return err
}

// NotApplied reports whether err, from [Outcome] or a [Sender], shows that the
// request had no effect: it never went out, or the server turned it down.
func NotApplied(err error) bool {
	if status, ok := errors.AsType[*StatusError](err); ok {
		return status.unapplied
	}
	// A Client's error may be that of a redirect, even to the same URL.
	if _, ok := errors.AsType[*url.Error](err); ok {
		return false
	}
	if sent, ok := errors.AsType[*sendError](err); ok {
		return sent.unsent
	}
	op, ok := errors.AsType[*net.OpError](err)
	return ok && (op.Op == "dial" || op.Op == "proxyconnect")
}

// answer is Outcome for a response. It also returns the wait that was asked for.
// apart is whether the request has the key of a side quota.
func answer(ctx context.Context, req *http.Request, resp *http.Response, apart bool) (time.Duration, error) {
	now := time.Now()
	r := read(req, resp, now)
	announceTokens(ctx, resp.Header, now)
	if r.announces && (apart || !isSideQuota(resp.Header)) {
		atmost.Quota(ctx, r.quota.remaining, r.quota.reset)
	}
	if r.means == done {
		return 0, nil
	}

	advice, advised := shouldRetry(resp.Header)
	status := &StatusError{Code: resp.StatusCode, Message: r.message}
	status.unapplied = resp.StatusCode < http.StatusInternalServerError || r.means == challenged || r.means == unavailable && advice
	if last := resp.Request; last != nil && last.Method != req.Method {
		status.unapplied = false // the status is that of a redirect's GET
	}
	safe := status.unapplied || Idempotent(req)
	switch {
	case r.means == spent:
		return 0, atmost.GiveUp(status)
	case r.means == forbidden && safe && !advised:
		return 0, atmost.MaybeThrottled(status)
	}

	refusal := r.means == refused || r.means == unavailable
	retry := refusal || r.means == faulted && Idempotent(req)
	if advised && r.means != challenged {
		retry = advice
	}
	retry = retry && safe

	var err error = status
	// A plain error counts against the host only if it is retried.
	if refusal || retry && r.wait > 0 || r.means == faulted && !safe {
		// A little more than was asked, so that clients do not return together.
		err = atmost.Throttled(err, r.wait+rand.N(min(r.wait/100, time.Second, math.MaxInt64-r.wait)+1))
	}
	if !retry {
		err = atmost.Final(err)
	}
	return r.wait, err
}

// A reading is all that a response says about the server.
type reading struct {
	means     meaning
	wait      time.Duration
	message   string
	quota     quota
	announces bool // quota is set, and is to be passed on
}

func read(req *http.Request, resp *http.Response, now time.Time) (r reading) {
	h := resp.Header
	if resp.StatusCode >= http.StatusBadRequest {
		r.means = cmp.Or(byStatus[resp.StatusCode], rejected)
	}
	sign, said := findSign(req, resp)
	if sign != nil {
		r.means, r.message = sign.means, quote(said.message)
	}
	r.quota, r.announces = announced(h, now)
	if r.means == done {
		return r
	}

	exhausted := r.announces && r.quota.remaining == 0
	left, _ := number(get(h, "X-Ratelimit-Remaining"))
	hasRoom := !exhausted && (r.announces || left > 0)
	wait, named := retryAfter(h, now)
	switch {
	case !named:
		wait, named = said.wait, said.wait > 0
	case r.means != refused && !exhausted && (wait == 0 || r.announces && (wait-r.quota.reset).Abs() <= 2*time.Second):
		wait, named = 0, false // some limiters put the header on every response
	case exhausted && get(h, "X-Ratelimit-Reset") != "" && wait/1000 >= max(r.quota.reset-time.Second, time.Second):
		wait = max(wait/1000, r.quota.reset) // it is the window, in milliseconds
	}
	switch {
	case named:
		r.wait, r.announces = wait, false
	case exhausted:
		r.wait = r.quota.reset
	case sign != nil:
		r.wait = sign.wait
	}
	if sign != nil && sign.wait > 0 { // no other request need test whether the wait is for it too
		r.quota, r.announces = quota{0, r.wait}, true
	}
	switch {
	case r.means != forbidden:
	case named || exhausted:
		r.means = refused
	case hasRoom:
		r.means = rejected
	}
	return r
}

// Idempotent reports whether req may be applied twice: its method says so, or it
// has an Idempotency-Key header. As in net/http, that may have a list of no values,
// and is then not sent.
func Idempotent(req *http.Request) bool {
	return readOnly(req) || req.Method == http.MethodPut || req.Method == http.MethodDelete || req.Method == "QUERY" ||
		hasKey(req.Header, "Idempotency-Key") || hasKey(req.Header, "X-Idempotency-Key")
}

func hasKey(h http.Header, name string) bool {
	values, ok := h[name]
	return ok && (len(values) == 0 || get(h, name) != "")
}

// hopeless reports whether another attempt would end with err too.
func hopeless(req *http.Request, err error) bool {
	if scheme := req.URL.Scheme; scheme != "http" && scheme != "https" {
		return true
	}
	dns, isDNS := errors.AsType[*net.DNSError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	malformed := strings.Contains(err.Error(), "net/http: invalid ") // a method, header or trailer
	return malformed || isDNS && dns.IsNotFound || untrusted || notTLS || errors.Is(err, http.ErrSchemeMismatch)
}
