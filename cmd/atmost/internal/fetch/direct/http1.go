package direct

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"net/http"
	"os"
	"runtime"
	"sync"
	"syscall"
	"time"
)

// An http1 is the state of an HTTP/1 connection, which belongs to one request at a time.
type http1 struct {
	stream net.Conn        // the socket, or TLS over it
	raw    syscall.RawConn // the socket, if it can be looked into
	secure bool
	r      *bufio.Reader
	room   int64 // how much more may be read
	used   bool  // it has had a response, or been idle

	// watcher, if not nil, tells how a wait for the next byte ended that began while
	// the connection was idle.
	watcher chan error
}

func newHTTP1(socket, stream net.Conn) *conn {
	h := &http1{stream: stream, secure: socket != stream, room: math.MaxInt64}
	h.r = bufio.NewReader(h)
	if s, ok := socket.(syscall.Conn); ok && canLook {
		h.raw, _ = s.SyscallConn()
	}
	return &conn{socket: socket, http1: h}
}

var errNoRoom = errors.New("no more may be read")

func (h *http1) Read(p []byte) (int, error) {
	if h.room <= 0 {
		return 0, errNoRoom
	}
	n, err := h.stream.Read(p[:min(int64(len(p)), h.room)])
	h.room -= int64(n)
	return n, err
}

// quiet reports whether nothing is known to have followed the last response. It ends the watcher.
func (h *http1) quiet() bool {
	if h.watcher == nil && !h.secure {
		return h.r.Buffered() == 0
	}
	_ = h.stream.SetReadDeadline(time.Unix(1, 0)) // so that only buffers are read, of which TLS has its own
	var err error
	if h.watcher != nil {
		err, h.watcher = <-h.watcher, nil
	} else {
		_, err = h.r.Peek(1)
	}
	_ = h.stream.SetReadDeadline(time.Time{})
	return errors.Is(err, os.ErrDeadlineExceeded)
}

var requestBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// sendHTTP1 releases c, at once or at the end of the response's body.
func (c *conn) sendHTTP1(req *http.Request, model *http.Transport) (*http.Response, error) {
	// The requests of those who are ready to run then go out together, and a server on
	// the same machine is woken once for them all.
	runtime.Gosched()
	b := &body{conn: c, ctx: req.Context()}
	b.stop = context.AfterFunc(b.ctx, func() { _ = c.socket.Close() })
	gzip := asksGzip(req, model)
	resp, err := c.http1.exchange(req, gzip, model.MaxResponseHeaderBytes)
	if err != nil {
		b.end(false)
		return nil, err
	}
	b.keep = !resp.Close && resp.StatusCode >= http.StatusOK
	if resp.Body == http.NoBody {
		b.end(true)
	} else if b.ReadCloser, resp.Body = resp.Body, b; gzip {
		unpack(resp)
	}
	return resp, nil
}

func (h *http1) exchange(req *http.Request, gzip bool, maxHeader int64) (*http.Response, error) {
	buf := requestBuffers.Get().(*bytes.Buffer)
	buf.Reset()
	if err := req.Write(buf); err != nil {
		return nil, err
	}
	if gzip {
		buf.Truncate(buf.Len() - len("\r\n"))
		buf.WriteString("Accept-Encoding: gzip\r\n\r\n")
	}
	used := h.used
	unwritten, err := h.send(buf.Bytes())
	requestBuffers.Put(buf)
	switch h.used = true; {
	case err != nil && used:
		return nil, resendError{error: err, stale: true}
	case err != nil:
		return nil, cmp.Or(unwritten, err)
	}
	if start, _ := h.r.Peek(min(len(statusStart), h.r.Buffered())); used && string(start) != statusStart[:len(start)] {
		return nil, resendError{error: errStray, stale: true}
	}
	h.room = maxHeader - int64(h.r.Buffered()) // for those of 1xx responses too
	for {
		resp, err := http.ReadResponse(h.r, req)
		switch {
		case err != nil && h.room <= 0:
			return nil, fmt.Errorf("the response's headers exceeded %d bytes", maxHeader)
		case err != nil:
			return nil, err
		case resp.StatusCode == http.StatusRequestTimeout && used && resp.Close: // how some servers close an idle connection
			return nil, resendError{stale: true, error: errors.New("the server closed the connection with a 408")}
		case resp.StatusCode/100 != 1 || resp.StatusCode == http.StatusSwitchingProtocols:
			h.room, resp.Close = math.MaxInt64, resp.Close || unwritten != nil
			return resp, nil
		}
	}
}

const statusStart = "HTTP/"

var errStray = errors.New("the server sent more than its last response")

// send writes a request, and returns once a byte can be read. A server may refuse a
// long header before it has all of it, so a failure to write is not the end.
func (h *http1) send(request []byte) (unwritten, err error) {
	if h.watcher != nil && !h.quiet() {
		return nil, errStray
	}
	if h.used && h.raw != nil {
		// What the server has sent since its last response must not pass for the next. The
		// look costs nothing, as it replaces the read that would find no response yet.
		sent := false
		err = h.raw.Read(func(socket uintptr) (done bool) {
			if sent || !isEmpty(socket) {
				return true
			}
			_, unwritten = h.stream.Write(request)
			sent = true
			return unwritten != nil
		})
		if !sent {
			return nil, cmp.Or(err, errStray)
		}
	} else {
		_, unwritten = h.stream.Write(request)
	}
	_, err = h.r.Peek(1)
	return unwritten, err
}
