package direct

import (
	"bufio"
	"cmp"
	"context"
	"net"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"sync"
)

type streamKey struct{}

// http2Maker returns a transport that speaks HTTP/2 over the connection in its dial's
// context. It takes that for unencrypted, or it would insist on a bare tls.Conn.
func http2Maker(model *http.Transport) *http.Transport {
	config := *cmp.Or(model.HTTP2, &http.HTTP2Config{})
	// Each path is new and evicts an older entry, which costs a tenth of a request.
	config.MaxEncoderHeaderTableSize = 1
	t := &http.Transport{
		Protocols: new(http.Protocols), HTTP2: &config, DisableCompression: model.DisableCompression,
		IdleConnTimeout: model.IdleConnTimeout, MaxResponseHeaderBytes: model.MaxResponseHeaderBytes,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return ctx.Value(streamKey{}).(net.Conn), nil
		},
	}
	t.Protocols.SetUnencryptedHTTP2(true)
	return t
}

func (t *Transport) newHTTP2(ctx context.Context, socket *bufferedConn, secured net.Conn) (*conn, error) {
	socket.r = bufio.NewReaderSize(socket.Conn, readAhead)
	stream := newBatchingConn(secured, socket)
	client, err := t.http2.NewClientConn(context.WithValue(ctx, streamKey{}, stream), "http", "unused:80")
	if err != nil {
		_ = stream.Close()
		return nil, err
	}
	return &conn{socket: socket, http2: client}, nil
}

// hasStream reports whether c can take one more request. Reserve will not do: if the
// server then lowers its limit, the reservations wait for each other for ever.
func (c *conn) hasStream() bool {
	if c.origin.scarce && c.users > 0 && !c.answered.Load() { // its limit is not known yet
		return false
	}
	free := c.http2.Available()
	return free > 0 && (c.users < free || c.users < free+c.http2.InFlight())
}

// turnedAway is in the text of the errors for a request that the server did not take.
// net/http exports none of them. A false match costs only a resend.
var turnedAway = []string{
	"REFUSED_STREAM", "graceful shutdown GOAWAY", "received GOAWAY from server", "client conn not usable", "could not be established",
	"PROTOCOL_ERROR; received from peer", // how some say that they have no stream left
}

// sendHTTP2 releases c, at once or at the end of the response's body.
func (c *conn) sendHTTP2(req *http.Request) (*http.Response, error) {
	used := c.answered.Load()
	resp, err := c.http2.RoundTrip(req)
	if err == nil {
		c.answered.Store(true)
		resp.Body = &body{ReadCloser: resp.Body, conn: c, ctx: req.Context()}
		return resp, nil
	}
	text := err.Error()
	refused := strings.Contains(text, "REFUSED_STREAM")
	if refused {
		c.origin.noteScarce()
	}
	// After a timeout it may be dead, which a ping would show too late for the retries.
	// One that closed before its first request goes on seeming available.
	closed := c.http2.Err() != nil
	c.release(req.Context().Err() == nil && !closed)
	if slices.ContainsFunc(turnedAway, func(sign string) bool { return strings.Contains(text, sign) }) {
		return nil, resendError{error: err, retiring: !refused}
	} else if used && closed {
		return nil, resendError{error: err, stale: true}
	}
	return nil, err
}

// readAhead is several short responses. TLS by itself reads a record at a time.
const readAhead = 32 << 10

// A bufferedConn reads through r, once that is set.
type bufferedConn struct {
	net.Conn
	r *bufio.Reader
}

func (c *bufferedConn) Read(p []byte) (int, error) {
	if c.r != nil {
		return c.r.Read(p)
	}
	return c.Conn.Read(p)
}

// maxBatch is how much may wait to be written before Write blocks.
const maxBatch = 64 << 10

// A batchingConn joins the writes of the goroutines that are ready to run into one.
// It waits for no timer. Write never fails, or net/http would drop the responses and
// the GOAWAY that a server sent before it closed. Reading finds the end instead.
type batchingConn struct {
	net.Conn
	socket net.Conn

	mu      sync.Mutex
	changed sync.Cond
	batch   []byte
	ended   bool // nothing more is written
}

func newBatchingConn(stream, socket net.Conn) *batchingConn {
	c := &batchingConn{Conn: stream, socket: socket}
	c.changed.L = &c.mu
	go c.writeBatches()
	return c
}

func (c *batchingConn) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.batch) >= maxBatch && !c.ended {
		c.changed.Wait()
	}
	if !c.ended {
		c.batch = append(c.batch, p...)
		c.changed.Broadcast()
	}
	return len(p), nil
}

func (c *batchingConn) writeBatches() {
	var batch []byte
	for {
		c.mu.Lock()
		for len(c.batch) == 0 && !c.ended {
			c.changed.Wait()
		}
		c.mu.Unlock()
		runtime.Gosched()

		c.mu.Lock()
		batch, c.batch = c.batch, batch[:0]
		ended := c.ended
		c.changed.Broadcast()
		c.mu.Unlock()
		if ended {
			return
		}
		if _, err := c.Conn.Write(batch); err != nil {
			c.end()
			return
		}
	}
}

func (c *batchingConn) end() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ended = true
	c.changed.Broadcast()
}

func (c *batchingConn) Close() error {
	c.end()
	return c.socket.Close()
}
