package httplimit

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"regexp"
	"runtime"
	"slices"
	"sync"
	"time"
)

// A Sender is an [http.RoundTripper] that lets a server apply a request once at
// most. It is for programs that run requests as tasks; a [Transport] has its own.
//
// By itself net/http sends a POST again if its HTTP/2 stream is reset, or if it has
// an Idempotency-Key and its connection breaks. A Sender does so only if the server
// is known to have ignored it. It also keeps such a request off a connection that
// the server may be about to close as idle, and its errors tell [Outcome] whether
// the request went out. A GET, HEAD, OPTIONS or TRACE may still be repeated.
//
// Such a request takes a new connection if the old one has idled for over 40 ms, and
// for over half the time that the host has been seen to keep one. That is not done if
// it is [Idempotent], has a body and no GetBody, or has a body on HTTP/2. One without
// a body that a GOAWAY overtakes counts as possibly applied, because net/http does not
// show whether it was that or a reset.
type Sender struct {
	base    http.RoundTripper
	wrapped bool // base is no http.Transport, and may make requests of its own
	h2c     bool // base may speak HTTP/2 without TLS
	idle    idleTimes
	shared  sharedConns
}

// NewSender returns a Sender that sends with base.
func NewSender(base http.RoundTripper) *Sender {
	t, ok := base.(*http.Transport)
	return &Sender{base: base, wrapped: !ok, h2c: ok && t.Protocols != nil && t.Protocols.UnencryptedHTTP2()}
}

// CloseIdleConnections closes the connections that are not in use.
func (s *Sender) CloseIdleConnections() {
	if base, ok := s.base.(interface{ CloseIdleConnections() }); ok {
		base.CloseIdleConnections()
	}
}

// maxResends bounds the sendings that a server may ignore within one attempt.
const maxResends = 3

// RoundTrip makes one attempt at req.
func (s *Sender) RoundTrip(req *http.Request) (*http.Response, error) {
	if readOnly(req) && req.URL != nil && req.URL.Scheme == "http" && !s.h2c {
		return s.base.RoundTrip(req) // on HTTP/1, each resend uses up an idle connection
	}
	body := req.Body
	for resends := 0; ; {
		w := &sending{Sender: s, req: req}
		resp, err := w.send(body)
		if err == nil {
			return resp, nil
		}
		fate := w.fate(err)
		if readOnly(req) && fate != withheld {
			return nil, err
		}
		if fate == ignored {
			resends++
		}
		if fate < ignored || resends > maxResends || !replayable(req) || req.Context().Err() != nil {
			return nil, &sendError{err, fate != delivered}
		}
		if req.GetBody != nil {
			var spent error
			if body, spent = req.GetBody(); spent != nil {
				return nil, &sendError{err, true}
			}
		}
	}
}

func readOnly(req *http.Request) bool {
	switch req.Method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		return true
	}
	return false
}

func hasBody(req *http.Request) bool    { return req.Body != nil && req.Body != http.NoBody }
func replayable(req *http.Request) bool { return !hasBody(req) || req.GetBody != nil }

// A fate is what became of a sending that got no response.
type fate int

const (
	delivered   fate = iota // for all that is known
	unconnected             // it never had a connection
	ignored                 // it had one, which did not take it
	withheld                // from a connection that had been idle for too long
)

// A sending follows one call of the base through its trace, which is all that
// shows of net/http's own resends. Requests that a wrapper or a dialer makes with
// the same context show there too. A wrapper's come before or after req, but a
// dialer's may overlap it, and are told apart by their goroutine.
type sending struct {
	*Sender
	req    *http.Request
	cancel context.CancelCauseFunc
	stack  []uintptr // of the caller, unless req is read-only

	mu       sync.Mutex
	traced   bool // the base does call the trace
	answered bool // a response has begun, perhaps to req, or the trace cannot be followed
	stopped  bool
	returned bool // a dial may go on after that
	resends  int
	others   int // requests of a dialer that have a connection, and no response yet
	interim  int // responses with a 1xx status
	use      connUse
	claimed  []net.Conn
}

// A connUse is the latest connection that a sending was given.
type connUse struct {
	conn         net.Conn
	idle         time.Duration
	wrote, http2 bool
	direct       bool // it was given on the caller's goroutine
	stale        bool // it was closed instead of written to
	replied      bool // a final response has begun, after which net/http resends nothing
}

var (
	errResend  = errors.New("httplimit: the server dropped the request without an answer")
	errInterim = errors.New("httplimit: the server sent 1xx responses without end")
)

func (w *sending) send(body io.ReadCloser) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(w.req.Context())
	if w.cancel = cancel; !readOnly(w.req) {
		w.stack = callers()[1:]
	}
	trace := &httptrace.ClientTrace{
		GetConn:              func(string) { w.locked(func() { w.traced = true }) },
		GotConn:              w.gotConn,
		WroteHeaderField:     w.wroteField,
		GotFirstResponseByte: w.gotFirstByte,
		Got1xxResponse:       w.gotInterim,
	}
	copied := w.req.WithContext(httptrace.WithClientTrace(ctx, trace))
	if copied.Body = body; !readOnly(w.req) {
		copied.GetBody = nil // so that net/http gives up, and says why
	}
	resp, err := w.base.RoundTrip(copied)
	w.locked(func() {
		w.returned = true
		for _, c := range w.claimed {
			w.shared.release(c)
		}
	})
	if err != nil || resp == nil {
		if errors.Is(context.Cause(ctx), errResend) {
			err = errResend
		}
		cancel(nil)
		return nil, err
	}
	if resp.Request == copied {
		resp.Request = w.req
	}
	if resp.Body == nil || resp.Body == http.NoBody || resp.StatusCode == http.StatusSwitchingProtocols {
		cancel(nil)
	} else {
		resp.Body = &cancelingBody{resp.Body, cancel}
	}
	return resp, nil
}

func (w *sending) locked(fn func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	fn()
}

// callers returns the stack of its caller.
func callers() []uintptr {
	for size := 48; ; size *= 4 {
		pcs := make([]uintptr, size)
		if n := runtime.Callers(2, pcs); n < size {
			return pcs[:n]
		}
	}
}

// direct reports whether it is called from within send. net/http tells of a
// connection on the goroutine of its request, and dials on another.
func (w *sending) direct() bool {
	if w.stack == nil {
		return true
	}
	here := callers()
	return slices.Equal(here[max(len(here)-len(w.stack), 0):], w.stack)
}

func (w *sending) gotFirstByte() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.others > 0 { // it may be to either, so assume the worst of both
		w.others, w.answered = w.others-1, w.answered || w.use.wrote
	} else {
		w.answered, w.use.replied = true, w.wrapped || w.stack == nil
	}
}

func (w *sending) gotConn(info httptrace.GotConnInfo) {
	direct := w.direct()
	w.mu.Lock()
	defer w.mu.Unlock()
	if direct && !w.use.direct && w.use.conn != nil && !w.use.replied { // that was a dialer's
		w.use = connUse{}
		w.others++
	}
	switch {
	case w.returned:
		return
	case !direct && (!w.wrapped || w.use.direct && !w.use.replied): // a wrapper may send from any goroutine
		w.others++
		return
	case w.use.conn == nil || w.use.replied || w.mayResend():
		w.use = connUse{conn: info.Conn, idle: info.IdleTime, direct: direct}
		if c, ok := info.Conn.(*tls.Conn); ok && c.ConnectionState().NegotiatedProtocol == "h2" {
			w.claim(c)
		}
		return
	}
	// HTTP/2 resends after REFUSED_STREAM and GOAWAY, which is safe, and after
	// PROTOCOL_ERROR, which is not. Only the first leaves the connection in use.
	if !w.stopped && w.use.http2 && info.Conn == w.use.conn {
		w.use.wrote = false
	}
	w.stopped, w.use.conn = true, info.Conn
	w.cancel(errResend)
}

// gotInterim notes that the response was not the final one, so a reset may yet follow.
// With this hook set, net/http no longer bounds their number.
func (w *sending) gotInterim(int, textproto.MIMEHeader) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.use.replied = false
	if w.interim++; w.interim > maxInterim {
		return errInterim
	}
	return nil
}

const maxInterim = 10_000

// claim takes an HTTP/2 connection. Its idle close comes with a GOAWAY, which only
// a request without a body cannot tell from a reset, and so must avoid.
func (w *sending) claim(c *tls.Conn) {
	retire := !hasBody(w.req) && w.distrusts()
	if w.shared.claim(c, retire) {
		w.claimed = append(w.claimed, c)
		return
	}
	w.use.stale = true
	_ = c.NetConn().Close()
}

// distrusts reports whether the connection has been idle for too long for this request.
func (w *sending) distrusts() bool {
	return !Idempotent(w.req) && replayable(w.req) && !w.answered && !w.idle.trusts(w.req.URL.Host, w.use.idle)
}

// mayResend reports whether net/http may go on to another connection.
func (w *sending) mayResend() bool {
	if w.use.http2 {
		w.resends++
	}
	if readOnly(w.req) {
		return w.resends <= maxResends // or it would go on for ever, a connection each
	}
	return !w.stopped && !w.use.wrote && !hasBody(w.req) // a body has been closed
}

// wroteField is called before the header leaves its buffer, and the name of the
// host's field tells the protocol. An HTTP/1 connection is this request's alone,
// so closing it here is a sure way not to send. Cancelling is not, except on HTTP/2.
func (w *sending) wroteField(name string, _ []string) {
	if name != "Host" && name != ":authority" {
		return
	}
	var unfit net.Conn
	w.locked(func() {
		use := &w.use
		switch {
		case use.conn == nil: // a dialer's
		case w.others > 0 && use.wrote && !w.stopped: // too late to keep req off, if this is not it
		case name == ":authority":
			use.wrote, use.http2 = true, true
		case w.stopped: // net/http takes a body to no second connection, so this may be the first
			unfit, use.wrote = use.conn, use.wrote || hasBody(w.req)
		case w.distrusts():
			unfit, use.stale = use.conn, true
		default:
			use.wrote = true
		}
	})
	if unfit != nil {
		_ = unfit.Close()
	}
}

// ignoring matches the errors with which net/http says that the server did not
// process a request. It exports none of them. Other errors may quote the server,
// but not at their start.
var ignoring = regexp.MustCompile(`^(http2: Transport: cannot retry err \[)?(` +
	`stream error: stream ID \d+; REFUSED_STREAM|` +
	`http2: Transport received Server's graceful shutdown GOAWAY|` +
	`http2: Transport received GOAWAY from server|` + // for a stream past the last that it took
	`http: server closed idle connection)`) // seen before the first write

func (w *sending) fate(err error) fate {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.answered || w.wrapped && !w.traced:
		return delivered
	case w.use.conn == nil:
		return unconnected
	case w.use.stale:
		return withheld
	case w.req.Context().Err() != nil: // the write may yet happen
		return delivered
	case !w.use.wrote && (w.use.http2 || !w.wrapped): // another base need not trace its writes
		return ignored
	}
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	if ignoring.MatchString(err.Error()) {
		return ignored
	}
	if !readOnly(w.req) {
		w.idle.broke(w.req.URL.Host, w.use.idle)
	}
	return delivered
}

// A sendError is a base's error, and whether the request is known not to have been applied.
type sendError struct {
	error
	unsent bool
}

func (e *sendError) Unwrap() error   { return e.error }
func (e *sendError) Timeout() bool   { return isTimeout(e.error) }
func (e *sendError) Temporary() bool { return e.Timeout() }

// A cancelingBody lets go of its request's context when it ends.
type cancelingBody struct {
	io.ReadCloser
	cancel context.CancelCauseFunc
}

func (b *cancelingBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if errors.Is(err, io.EOF) {
		b.cancel(nil)
	}
	return n, err
}

func (b *cancelingBody) Close() error {
	defer b.cancel(nil)
	return b.ReadCloser.Close()
}
