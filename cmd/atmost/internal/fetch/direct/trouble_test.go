package direct

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// The second response waits in the socket, where no buffer of the client shows it.
func TestWhatFollowsAResponseGoesToNoRequest(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a socket cannot be looked into")
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	page := func(text string) string {
		return fmt.Sprintf("HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s", len(text), text)
	}
	go func() {
		for c, err := listener.Accept(); err == nil; c, err = listener.Accept() {
			go func() {
				defer c.Close()
				r := bufio.NewReader(c)
				for req, err := http.ReadRequest(r); err == nil; req, err = http.ReadRequest(r) {
					_, _ = io.WriteString(c, page(strings.Repeat(req.URL.Path, 6000))+page("stray"))
				}
			}()
		}
	}()
	transport := New(model(new(net.Dialer).DialContext))
	for i := range 20 {
		path := fmt.Sprint("/", i)
		req, _ := http.NewRequest(http.MethodGet, "http://"+listener.Addr().String()+path, nil)
		resp, err := transport.RoundTrip(req)
		if err != nil {
			t.Fatal(err)
		}
		body := make([]byte, 32<<10) // large reads pass by the buffer
		n, _ := io.ReadFull(resp.Body, body)
		if _ = resp.Body.Close(); string(body[:n]) != strings.Repeat(path, 6000) {
			t.Fatalf("%s got %.20q", path, body[:n])
		}
	}
	forgotten(t, transport)
}

// A far is an HTTP/2 server in memory, whose bytes take 50 ms to come.
type far struct {
	server    *httptest.Server
	accepted  chan net.Conn
	closed    sync.Once
	transport *Transport
	era       atomic.Int64 // the connections of an earlier one are dead
	down      atomic.Bool  // dials hang
}

func (f *far) Close() error   { f.closed.Do(func() { close(f.accepted) }); return nil }
func (f *far) Addr() net.Addr { return &net.TCPAddr{} }
func (f *far) Accept() (net.Conn, error) {
	if c, ok := <-f.accepted; ok {
		return c, nil
	}
	return nil, net.ErrClosed
}

const farURL = "https://example.com"

func newFar(t *testing.T, streams int, handler http.HandlerFunc) *far {
	f := &far{accepted: make(chan net.Conn)}
	f.server = &httptest.Server{Listener: f, EnableHTTP2: true, Config: &http.Server{
		Handler: handler, ErrorLog: log.New(io.Discard, "", 0), HTTP2: &http.HTTP2Config{MaxConcurrentStreams: streams},
	}}
	f.server.StartTLS()
	m := model(f.dial)
	m.TLSClientConfig = f.server.Client().Transport.(*http.Transport).TLSClientConfig
	f.transport = New(m)
	t.Cleanup(func() {
		forgotten(t, f.transport)
		time.Sleep(time.Minute)
		f.server.Close()
	})
	return f
}

func (f *far) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	if f.down.Load() {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	client, a := net.Pipe()
	b, server := net.Pipe()
	f.relay(a, b)
	f.relay(b, a)
	f.accepted <- server
	return client, nil
}

func (f *far) relay(from, to net.Conn) {
	type packet struct {
		data []byte
		due  time.Time
	}
	wire, era := make(chan packet, 1000), f.era.Load()
	go func() {
		defer close(wire)
		buf := make([]byte, 32<<10)
		for n, err := from.Read(buf); err == nil; n, err = from.Read(buf) {
			wire <- packet{append([]byte(nil), buf[:n]...), time.Now().Add(50 * time.Millisecond)}
		}
	}()
	go func() {
		defer to.Close()
		for p := range wire {
			if time.Sleep(time.Until(p.due)); f.era.Load() == era {
				_, _ = to.Write(p.data)
			}
		}
	}()
}

func (f *far) getWithin(limit time.Duration, path string) string {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	return get(ctx, f.transport, farURL+path)
}

func TestFewStreamsFailNoRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFar(t, 2, func(http.ResponseWriter, *http.Request) { time.Sleep(5 * time.Second) })
		var wg sync.WaitGroup
		for range 16 {
			wg.Go(func() { expect(t, "result", f.getWithin(7*time.Second, "/"), "200 ") })
		}
		wg.Wait()
	})
}

func TestARetryAvoidsTheConnectionThatTimedOut(t *testing.T) {
	for _, path := range []string{"/before", "/within"} {
		synctest.Test(t, func(t *testing.T) {
			f := newFar(t, 100, func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/within" {
					w.(http.Flusher).Flush()
				}
				time.Sleep(time.Second)
			})
			expect(t, "first", f.getWithin(2*time.Second, "/"), "200 ")
			time.AfterFunc(time.Second/2, func() { f.era.Add(1) })
			expect(t, "lost", f.getWithin(2*time.Second, path), "error: context deadline exceeded")
			expect(t, "retry", f.getWithin(2*time.Second, "/"), "200 ")
		})
	}
}

func TestATimeoutCutsNoOtherStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFar(t, 100, func(http.ResponseWriter, *http.Request) { time.Sleep(5 * time.Second) })
		var wg sync.WaitGroup
		wg.Go(func() { expect(t, "patient", f.getWithin(time.Minute, "/"), "200 ") })
		expect(t, "hasty", f.getWithin(time.Second, "/"), "error: context deadline exceeded")
		wg.Wait()
	})
}

// Requests time out more often than a handshake takes, and each must not restart it.
func TestTimeoutsDoNotStarveASharedDial(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFar(t, 1, func(_ http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/long" {
				time.Sleep(10 * time.Second)
			}
		})
		var wg sync.WaitGroup
		wg.Go(func() { expect(t, "long", f.getWithin(time.Minute, "/long"), "200 ") })
		time.Sleep(time.Second)
		f.down.Store(true)
		time.AfterFunc(2*time.Second, func() { f.down.Store(false) })
		var served atomic.Int64
		for range 100 {
			wg.Go(func() {
				if f.getWithin(time.Second, "/") == "200 " {
					served.Add(1)
				}
			})
			time.Sleep(50 * time.Millisecond)
		}
		if wg.Wait(); served.Load() < 40 {
			t.Errorf("%d were served, of 60 that came after the outage", served.Load())
		}
	})
}

func TestARequestThatCrossesAnIdleCloseIsResentOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var f *far
		var drops atomic.Int64
		f = newFar(t, 100, func(_ http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/drop" {
				drops.Add(1)
				f.server.CloseClientConnections()
			}
		})
		expect(t, "first", f.getWithin(time.Minute, "/"), "200 ")
		f.server.CloseClientConnections()
		expect(t, "second", f.getWithin(time.Minute, "/"), "200 ")
		expect(t, "dropped", f.getWithin(time.Minute, "/drop"), "error: unexpected EOF")
		expect(t, "drops", drops.Load(), 2)
	})
}

func TestAFailedWriteLeavesTheResponsesToBeRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, server := net.Pipe()
		_ = server.Close()
		c := newBatchingConn(client, client)
		for range 3 {
			_, err := c.Write(make([]byte, maxBatch))
			expect(t, "error", err, nil)
			synctest.Wait()
		}
	})
}
