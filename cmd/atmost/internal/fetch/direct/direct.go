// Package direct sends GET and HEAD requests with less work than an http.Transport,
// which hands each one among three goroutines and makes a write for each. net/http
// still writes and parses the messages.
//
// Such a request may be repeated and has no body, so nothing here needs to know
// whether a server saw it, or to write while it reads.
package direct

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"golang.org/x/net/http/httpguts"
)

// A Transport is an http.RoundTripper for the requests that it Takes.
type Transport struct {
	model *http.Transport
	http2 *http.Transport // makes the ClientConns
	pool  pool
}

// New returns a Transport with model's DialContext, Proxy, TLS and HTTP/2 settings,
// its DisableCompression, and its bounds on idle connections and headers, which must be set.
func New(model *http.Transport) *Transport {
	model = model.Clone() // which puts in its TLS settings whether to offer HTTP/2
	t := &Transport{model: model, http2: http2Maker(model)}
	t.pool = pool{
		dial: t.dial, origins: map[target]*origin{},
		maxIdle: model.MaxIdleConns, maxIdleEach: model.MaxIdleConnsPerHost, idleTimeout: model.IdleConnTimeout,
	}
	return t
}

// Takes reports whether req is for t: a well-formed GET or HEAD that goes through no
// proxy, and asks nothing of its connection.
func (t *Transport) Takes(req *http.Request) bool {
	if req.Method != http.MethodGet && req.Method != http.MethodHead || req.Body != nil && req.Body != http.NoBody ||
		req.URL.Scheme != "http" && req.URL.Scheme != "https" || req.URL.Host == "" || req.Close {
		return false
	}
	for _, c := range []byte(req.URL.Host) {
		if c >= utf8.RuneSelf {
			return false
		}
	}
	for name, values := range req.Header {
		if name == "Connection" || name == "Upgrade" || !httpguts.ValidHeaderFieldName(name) {
			return false
		}
		for _, value := range values {
			if !httpguts.ValidHeaderFieldValue(value) {
				return false
			}
		}
	}
	proxy, err := t.model.Proxy(req)
	return proxy == nil && err == nil
}

// CloseIdleConnections also ends the dials that no request is waiting for.
func (t *Transport) CloseIdleConnections() { t.pool.closeIdle() }

// maxResends bounds the sendings that a server may turn away within one call.
const maxResends = 3

// A resendError says that the connection, and not the request, was at fault.
type resendError struct {
	error
	stale    bool // it had been idle, so the others of its server may be gone too
	retiring bool // it had a GOAWAY
}

// RoundTrip implements http.RoundTripper.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx, to := req.Context(), target{req.URL.Host, req.URL.Scheme == "https"}
	var last *conn // that the previous sending found retiring
	for resends, fresh := 0, false; ; resends++ {
		c, err := t.pool.take(ctx, to, fresh)
		if err != nil {
			return nil, err
		}
		var resp *http.Response
		if c.http2 != nil {
			resp, err = c.sendHTTP2(req)
		} else {
			resp, err = c.sendHTTP1(req, t.model)
		}
		if err == nil {
			return resp, nil
		}
		again, ok := errors.AsType[resendError](err)
		// Some servers take only a few requests on each connection, which is no fault.
		if last != nil && last != c && last.answered.Load() {
			resends--
		}
		if last = nil; again.retiring {
			last = c
		}
		switch {
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case !ok:
			return nil, err
		case resends == maxResends || again.stale && fresh:
			return nil, again.error
		}
		fresh = fresh || again.stale
	}
}

// A target is what requests that may share a connection have in common.
type target struct {
	host   string // and perhaps a port, as in a URL
	secure bool
}

func (t *Transport) dial(ctx context.Context, to target) (*conn, error) {
	name, port, err := net.SplitHostPort(to.host)
	if err != nil { // it has no port
		name, _, _ = net.SplitHostPort(to.host + ":")
	}
	standard := "80"
	if to.secure {
		standard = "443"
	}
	socket, err := t.model.DialContext(ctx, "tcp", net.JoinHostPort(name, cmp.Or(port, standard)))
	if err != nil {
		return nil, err
	}
	if !to.secure {
		return newHTTP1(socket, socket), nil
	}
	config, under := t.model.TLSClientConfig.Clone(), &bufferedConn{Conn: socket}
	config.ServerName = name
	secured := tls.Client(under, config)
	if limit := t.model.TLSHandshakeTimeout; limit > 0 {
		_ = socket.SetDeadline(time.Now().Add(limit))
	}
	if err = secured.HandshakeContext(ctx); err != nil {
		_ = socket.Close()
		return nil, err
	}
	_ = socket.SetDeadline(time.Time{})
	if secured.ConnectionState().NegotiatedProtocol == "h2" {
		return t.newHTTP2(ctx, under, secured)
	}
	return newHTTP1(socket, secured), nil
}

// A conn is a connection in a pool. One of http1 and http2 is set.
type conn struct {
	socket net.Conn // closing it never blocks, and ends all that is above it
	http1  *http1
	http2  *http.ClientConn
	pooled

	answered atomic.Bool // HTTP/2: a response has come
}

// A body gives its connection back when it ends. Close may interrupt a Read.
type body struct {
	io.ReadCloser
	conn  *conn
	ctx   context.Context
	stop  func() bool // HTTP/1: reports whether ctx has left the connection alone
	keep  bool        // HTTP/1: the server takes another request after this body
	ended atomic.Bool
	err   error // that Read ended with
}

func (b *body) Read(p []byte) (int, error) {
	if b.err != nil || b.ended.Load() {
		return 0, cmp.Or(b.err, http.ErrBodyReadAfterClose)
	}
	n, err := b.ReadCloser.Read(p)
	if err != nil {
		whole := err == io.EOF //nolint:errorlint // a wrapped one is a body that broke off
		if !whole && b.ctx.Err() != nil {
			err = context.Cause(b.ctx)
		}
		b.err = err
		b.end(whole)
	}
	return n, err
}

func (b *body) Close() error {
	b.end(false)
	return nil
}

func (b *body) end(whole bool) {
	c := b.conn
	switch {
	case b.ended.Swap(true):
	case c.http2 != nil:
		_ = b.ReadCloser.Close()
		c.release(whole || b.ctx.Err() == nil)
	default: // closing net/http's body would read it to the end
		c.release(b.stop() && whole && b.keep && c.http1.quiet())
	}
}
