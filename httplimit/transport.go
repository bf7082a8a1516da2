package httplimit

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/atmost/atmost"
	"github.com/atmost/atmost/internal/watchdog"
)

// A Transport is an [http.RoundTripper] that stays within each server's limit.
// The zero value is ready to use: each host starts at 6 requests at once and
// adapts, with 64 at most for a host and 1024 over all hosts.
//
// A request holds its slot until its response's body is read to the end or
// closed, or its context ends, or failing those until the body is collected, which
// does not happen inside testing/synctest. A 101 response gives its slot back at once.
//
// A request that is refused for load is sent again when the server allows; see
// [Outcome]. The caller gets the last response as the server sent it if the deadline
// comes first, the retries run out, the request's body was read and has no GetBody,
// or the response's body is over 1 MiB or takes over 5 seconds.
//
// Under overload, a request that has queued until too little of its deadline is
// left is not sent. Its error is a timeout, and matches both
// [context.DeadlineExceeded] and [atmost.ErrBusy]. That stops once none has been shed
// for the length of a timeout. Hosts with few requests are judged together.
//
// A task may send through its own limiter, and lends its slots to the request. No error
// of a Transport throttles the limiter of a task that returns it.
//
// Redirects are the [http.Client]'s to follow. It drops Authorization across hosts but
// not across ports, and forwards a header such as X-Api-Key anywhere.
//
// A Transport is safe for concurrent use. Its fields must not change once it is
// in use.
type Transport struct {
	// Base sends the requests. For nil or [http.DefaultTransport], a copy of the
	// latter is used that keeps a connection for each slot, not two for each host.
	Base http.RoundTripper

	// Limiter admits them. Nil means atmost.New(1024, atmost.PerKey(64),
	// atmost.Adaptive()). Set it for other caps, fixed limits or an [atmost.Rate].
	Limiter *atmost.Limiter

	// Key names the limit that a request counts against. Nil means [HostKey].
	Key func(*http.Request) string

	// Options, if set, gives a request its [atmost.Cost], [atmost.Priority],
	// [atmost.Weight] or [atmost.MaxWait], or an [atmost.Timeout] for each attempt,
	// which includes the body. [atmost.Retry] and [atmost.Unique] fail the request.
	Options func(*http.Request) []atmost.TaskOption

	// Settle, if set, reports what a request really used, by calling [atmost.Spent]
	// with ctx. It runs when the caller has read the body to the end or closed it, so
	// it delays no stream, and is given what was read, unless that is over 32 MiB.
	// An attempt that was refused, or failed in a way that may pass, keeps its cost.
	Settle func(ctx context.Context, resp *http.Response, body []byte)

	// Retries is the number of extra attempts after a failure that may pass.
	// Zero means 3, and a negative number none. Under [atmost.Adaptive], a failure
	// for which the host or the load is to blame does not count.
	Retries int

	// Stall is how long a server may take none of a request, leave it unanswered, or
	// pause in a body of stated length. The attempt then fails with a timeout. A body
	// of no stated length may be a stream, and is never cut.
	//
	// Zero means 15 minutes, or 100 seconds for a GET, HEAD, OPTIONS or TRACE to a
	// host that has not answered yet; but no limit for an attempt that has a deadline,
	// or if Base is another Transport, or an [http.Transport] with a
	// ResponseHeaderTimeout. A negative duration means no limit.
	Stall time.Duration

	// Classify, if set, reads each response ahead of [Outcome], which decides if it
	// returns nil. Otherwise it returns what a task would: [atmost.Throttled] for a
	// request that was refused and may be sent again, [atmost.Final],
	// [atmost.MaybeThrottled], [atmost.GiveUp], or a plain error for a fault, after
	// which only an [Idempotent] request is sent again. The caller gets the last
	// response, not the error. What Classify reads of the body is kept for the caller.
	Classify func(*http.Response) error

	setup   sync.Once
	sender  *Sender
	limiter *atmost.Limiter
	gauges  gauges
	hosts   hosts
	bodies  bodies
	clock   *watchdog.Clock // apart, so that its timer does not keep t alive

	baseTimesOut bool
}

const (
	defaultLimit   = 1024
	defaultPerHost = 64
	defaultRetries = 3
)

// originalDefault is the base of a Transport that has itself been made the default.
var originalDefault = http.DefaultTransport

func (t *Transport) init() {
	if t.limiter = t.Limiter; t.limiter == nil {
		t.limiter = atmost.New(defaultLimit, atmost.PerKey(defaultPerHost), atmost.Adaptive())
	}
	base := t.Base
	if base == nil {
		base = http.DefaultTransport
	}
	if base == t {
		base = originalDefault
	}
	standard, ok := base.(*http.Transport)
	_, stacked := base.(*Transport) // whose queue would pass for silence
	t.clock, t.baseTimesOut = new(watchdog.Clock), stacked || ok && standard.ResponseHeaderTimeout > 0
	if !ok || base != http.DefaultTransport && base != originalDefault {
		t.sender = NewSender(base)
		return
	}
	standard = standard.Clone()
	standard.MaxIdleConnsPerHost = max(t.limiter.Stats().Limit, standard.MaxIdleConnsPerHost)
	if standard.MaxIdleConns > 0 {
		standard.MaxIdleConns = max(standard.MaxIdleConns, standard.MaxIdleConnsPerHost)
	}
	t.sender = NewSender(standard)
}

// CloseIdleConnections passes the call on to the base, if that has the method.
func (t *Transport) CloseIdleConnections() {
	t.setup.Do(t.init)
	t.sender.CloseIdleConnections()
}

// Keys returns the state of each key that has a running or waiting request.
// See [atmost.Limiter.Keys].
func (t *Transport) Keys() []atmost.KeyStats {
	t.setup.Do(t.init)
	return t.limiter.Keys()
}

// RoundTrip waits for a slot and sends req, more than once if need be.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	t.setup.Do(t.init)
	host := hostOf(req.URL)
	key, apart := t.key(req, host)
	a, err := t.admit(req, key)
	if err != nil {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, spend(err)
	}
	resp, err := t.exchange(req, a, host, apart)
	if sent, ok := err.(*sendError); ok { //nolint:errorlint // http.Client does not unwrap either
		err = sent.error
	}
	return resp, spend(err)
}

// key returns the key of req, and whether that keeps a side quota apart.
func (t *Transport) key(req *http.Request, host string) (key string, apart bool) {
	if t.Key != nil {
		return t.Key(req), true
	}
	side := sideQuota(req.URL, &t.hosts)
	return host + side, side != ""
}

// admit waits for the first attempt of a request.
func (t *Transport) admit(req *http.Request, key string) (*attempt, error) {
	var own []atmost.TaskOption
	if t.Options != nil {
		own = t.Options(req)
	}
	ctx := req.Context()
	tr := t.gauges.begin(ctx, key)
	opts := append(make([]atmost.TaskOption, 0, 3), atmost.Key(key))
	if n := estimate(req); n > 0 {
		opts = append(opts, atmost.Cost(Tokens, n))
	}
	patience := tr.patience()
	if patience > 0 {
		opts = append(opts, atmost.MaxWait(patience))
	}
	slot, err := t.limiter.Acquire(ctx, append(opts, own...)...)
	if err == nil {
		return startAttempt(ctx, slot, tr, t.clock)
	}
	// The request's own MaxWait may have been the shorter.
	if patience > 0 && errors.Is(err, atmost.ErrBusy) && ctx.Err() == nil && time.Since(tr.queued) >= patience {
		err = tr.shed(err)
	}
	tr.ended(err)
	tr.leave()
	return nil, err
}

// exchange makes the attempts of req, of which a is the first.
func (t *Transport) exchange(req *http.Request, a *attempt, host string, apart bool) (*http.Response, error) {
	defer func() {
		if a != nil { // the base may have panicked
			a.finish(errAbandoned)
		}
	}()
	ctx, sent := req.Context(), req
	var once *upload
	if !replayable(req) {
		sent, once = withUpload(req)
		defer once.settle()
	}
	for first := true; ; first = false {
		_, hasDeadline := a.task.Deadline()
		known := t.hosts.get(host)
		a.stall = t.stallLimit(req, hasDeadline, known >= answering)
		resp, err := t.send(a, sent, first, once != nil)
		if err == nil && resp.Request == sent {
			resp.Request = req
		}
		var wait time.Duration
		var outcome error
		if err != nil {
			err = a.timedOut(err)
			if outcome = Outcome(&a.ctx, req, nil, a.failure(err)); once != nil && once.broke() {
				outcome = atmost.Final(spend(err))
			}
		} else {
			if a.stall = 0; resp.ContentLength > 0 { // or it may be a stream, and silent for any time
				a.stall = t.stallLimit(req, hasDeadline, true)
			}
			copied := *resp // before anything reads the body, which writes the trailers
			copied.Trailer = resp.Trailer.Clone()
			if outcome = t.classify(a, req, resp, &copied); outcome == nil {
				wait, outcome = answer(&a.ctx, req, resp, apart)
			}
			if shown := shownBy(resp); shown > known {
				t.hosts.set(host, shown)
			}
			// Nothing follows a final outcome, so its body need not be waited for.
			if final := errors.Is(outcome, atmost.ErrFinal); outcome == nil || final || !detach(resp) {
				if final && holdsOthers(outcome) {
					a.releaseEarly(outcome)
				} else if t.Settle != nil && (outcome == nil || final) {
					settleAtEnd(&a.ctx, resp, &copied, t.Settle)
				}
				t.bodies.attach(&copied, resp, a, outcome)
				a = nil
				return &copied, nil
			}
		}
		if deadline, ok := ctx.Deadline(); once != nil && !once.reclaim() || ok && wait >= time.Until(deadline) {
			a.finish(outcome)
			return resp, err
		}

		var stopped error
		a, stopped = a.retry(ctx, outcome, max(cmp.Or(t.Retries, defaultRetries), 0), t.clock)
		switch {
		case stopped == nil:
		case resp != nil && !errors.Is(ctx.Err(), context.Canceled):
			return resp, nil
		case endsWait(stopped):
			return nil, stopped
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		default:
			return nil, err
		}
	}
}

// endsWait reports whether err tells of a wait that was cut short. The limiter
// otherwise hands back the last outcome, whose marks are not for the caller.
func endsWait(err error) bool {
	_, explains := err.(net.Error) //nolint:errorlint // as url.Error asks for Timeout
	return explains && (errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded))
}

var errAbandoned = errors.New("httplimit: the request was abandoned")

// classify returns what t.Classify makes of resp, of which copied is a copy.
func (t *Transport) classify(a *attempt, req *http.Request, resp, copied *http.Response) error {
	if t.Classify == nil || resp.StatusCode == http.StatusSwitchingProtocols {
		return nil
	}
	err := show(a, resp, copied, t.Classify)
	if err != nil && !Idempotent(req) && !errors.Is(err, atmost.ErrThrottled) {
		return atmost.Final(err)
	}
	return err
}

// send makes one attempt, with a copy of req.
func (t *Transport) send(a *attempt, req *http.Request, first, stream bool) (*http.Response, error) {
	copied := req.WithContext(&a.ctx)
	if !first && req.GetBody != nil {
		body, err := req.GetBody()
		if err != nil {
			return nil, atmost.Final(err)
		}
		copied.Body = body
	}
	watch := watchUpload(copied, a, stream)
	a.ctx.Reset(a.stall)
	resp, err := t.sender.RoundTrip(copied)
	watch.stop()
	a.ctx.Reset(0)
	switch {
	case err != nil:
		return nil, err
	case resp == nil:
		return nil, atmost.Final(errors.New("httplimit: the base returned neither a response nor an error"))
	case resp.Body == nil:
		resp.Body = http.NoBody
	}
	if resp.Request == copied {
		resp.Request = req
	}
	return resp, nil
}
