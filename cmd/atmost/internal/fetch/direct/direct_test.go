package direct

import (
	"bufio"
	"compress/gzip"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/http2"
)

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

func model(dial dialFunc) *http.Transport {
	return &http.Transport{
		DialContext: dial, Proxy: http.ProxyURL(nil), TLSClientConfig: &tls.Config{}, ForceAttemptHTTP2: true,
		MaxIdleConns: 6, MaxIdleConnsPerHost: 4, IdleConnTimeout: time.Minute, MaxResponseHeaderBytes: 8 << 10,
	}
}

// get returns the status and the body, or the error.
func get(ctx context.Context, t *Transport, url string) string {
	req, _ := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	resp, err := t.RoundTrip(req)
	if err != nil {
		return "error: " + err.Error()
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return "error: " + err.Error()
	}
	return fmt.Sprint(resp.StatusCode, " ", string(body))
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

// forgotten checks that transport keeps nothing once its idle connections are closed.
func forgotten(t *testing.T, transport *Transport) {
	t.Helper()
	transport.CloseIdleConnections()
	transport.pool.mu.Lock()
	defer transport.pool.mu.Unlock()
	expect(t, "origins left", len(transport.pool.origins), 0)
}

const ok = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"

// A script is a server in memory. answer says what it writes to its nth request: each
// "|" is a pause of a second, and a final "." closes the connection.
type script struct {
	answer                func(n int64) string
	dials, open, requests atomic.Int64
}

func (s *script) dial(context.Context, string, string) (net.Conn, error) {
	client, c := net.Pipe()
	s.dials.Add(1)
	s.open.Add(1)
	go func() {
		defer s.open.Add(-1)
		defer c.Close()
		for r, closes := bufio.NewReader(c), false; !closes; {
			if _, err := http.ReadRequest(r); err != nil {
				return
			}
			var text string
			text, closes = strings.CutSuffix(s.answer(s.requests.Add(1)), ".")
			for i, part := range strings.Split(text, "|") {
				if time.Sleep(time.Duration(min(i, 1)) * time.Second); part != "" {
					_, _ = io.WriteString(c, part)
				}
			}
		}
	}()
	return client, nil
}

func TestHTTP1(t *testing.T) {
	const stray = "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nstray"
	var packed strings.Builder
	w := gzip.NewWriter(&packed)
	_, _ = io.WriteString(w, "ok")
	_ = w.Close()
	zipped := "HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: " + fmt.Sprint(packed.Len()) + "\r\n\r\n" + packed.String()
	hints := "HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n"
	for name, c := range map[string]struct {
		answers []string // to the first requests; later ones get ok
		first   string   // the result of the first of two calls; the second must succeed
		dials   int64
	}{
		"kept":                  {nil, "200 ok", 1},
		"chunks and a trailer":  {[]string{"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\no\r\n|1\r\nk\r\n0\r\nA: b\r\n\r\n"}, "200 ok", 1},
		"gzip":                  {[]string{zipped, zipped}, "200 ok", 1},
		"no body":               {[]string{"HTTP/1.1 204 No Content\r\n\r\n"}, "204 ", 1},
		"hints":                 {[]string{hints + "|" + hints + ok}, "200 ok", 1},
		"endless hints":         {[]string{strings.Repeat(hints, 1000) + ok}, "error: the response's headers exceeded 8192 bytes", 2},
		"a long header":         {[]string{"HTTP/1.1 200 OK\r\nA: " + strings.Repeat("a", 9000) + "\r\n\r\n"}, "error: the response's headers exceeded 8192 bytes", 2},
		"a long body":           {[]string{"HTTP/1.1 200 OK\r\nContent-Length: 20000\r\n\r\n" + strings.Repeat("a", 20000)}, "200 " + strings.Repeat("a", 20000), 1},
		"Connection: close":     {[]string{"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\nok"}, "200 ok", 2},
		"HTTP/1.0":              {[]string{"HTTP/1.0 200 OK\r\n\r\nok."}, "200 ok", 2},
		"101":                   {[]string{"HTTP/1.1 101 Switching Protocols\r\n\r\n"}, "101 ", 2},
		"a short body":          {[]string{"HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nok."}, "error: unexpected EOF", 2},
		"no answer":             {[]string{"."}, "error: EOF", 2},
		"a late answer":         {[]string{"|||" + stray}, "error: context deadline exceeded", 2},
		"a late body":           {[]string{"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\no|||k"}, "error: context deadline exceeded", 2},
		"more at once":          {[]string{ok + stray}, "200 ok", 2},
		"more while idle":       {[]string{ok + "|" + stray}, "200 ok", 2},
		"more with the next":    {[]string{ok, "\r\n" + stray}, "200 ok", 2},
		"text with the next":    {[]string{ok, "Hello\r\n" + stray}, "200 ok", 2},
		"closed while idle":     {[]string{ok + "|."}, "200 ok", 2},
		"closed with the next":  {[]string{ok, "."}, "200 ok", 2},
		"a 408 across the next": {[]string{ok, "HTTP/1.1 408 Request Timeout\r\nConnection: close\r\n\r\n."}, "200 ok", 2},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := &script{answer: func(n int64) string { return append(c.answers, ok, ok)[n-1] }}
				transport := New(model(s.dial))
				ctx, cancel := context.WithTimeout(t.Context(), 2500*time.Millisecond)
				defer cancel()
				expect(t, "first", get(ctx, transport, "http://a.test"), c.first)
				time.Sleep(5 * time.Second)
				expect(t, "second", get(t.Context(), transport, "http://a.test"), "200 ok")
				expect(t, "dials", s.dials.Load(), c.dials)
				time.Sleep(2 * time.Minute)
				expect(t, "open after the idle timeout", s.open.Load(), 0)
				forgotten(t, transport)
			})
		})
	}
}

func TestIdleConnectionsAreBoundedAndADropIsResentOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var drops atomic.Bool
		s := &script{answer: func(int64) string { return map[bool]string{false: "|" + ok, true: "."}[drops.Load()] }}
		transport := New(model(s.dial))
		for i, want := range []int64{4, 6} {
			var wg sync.WaitGroup
			for range 10 {
				wg.Go(func() { expect(t, "result", get(t.Context(), transport, fmt.Sprintf("http://%d.test", i)), "200 ok") })
			}
			wg.Wait()
			synctest.Wait()
			expect(t, "open", s.open.Load(), want)
		}
		drops.Store(true)
		expect(t, "result", get(t.Context(), transport, "http://1.test"), "error: EOF")
		expect(t, "requests", s.requests.Load(), 20+2)
		forgotten(t, transport)
	})
}

func TestADialThatHangsHoldsUpNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &script{answer: func(int64) string { return "|" + ok }}
		var dials, hanging atomic.Int64
		transport := New(model(func(ctx context.Context, network, address string) (net.Conn, error) {
			if dials.Add(1) == 2 {
				return s.dial(ctx, network, address)
			}
			hanging.Add(1)
			defer hanging.Add(-1)
			<-ctx.Done()
			return nil, ctx.Err()
		}))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		expect(t, "first", get(ctx, transport, "http://a.test"), "error: context deadline exceeded")
		var wg sync.WaitGroup
		for range 3 {
			wg.Go(func() { expect(t, "later", get(t.Context(), transport, "http://a.test"), "200 ok") })
		}
		wg.Wait()
		forgotten(t, transport)
		synctest.Wait()
		expect(t, "dials left", hanging.Load(), 0)
	})
}

func TestEachWaiterHearsOfAFailedDial(t *testing.T) {
	var mu sync.Mutex
	dialed := map[string]bool{}
	transport := New(model(func(_ context.Context, _, address string) (net.Conn, error) {
		mu.Lock()
		defer mu.Unlock()
		dialed[address] = true
		return nil, errors.New("refused")
	}))
	var wg sync.WaitGroup
	for i := range 40 {
		url := []string{"http://a.test", "https://a.test", "https://[::1]", "http://[::1]:81"}[i%4]
		wg.Go(func() { expect(t, "result", get(t.Context(), transport, url), "error: refused") })
	}
	wg.Wait()
	expect(t, "addresses", fmt.Sprint(dialed), "map[[::1]:443:true [::1]:81:true a.test:443:true a.test:80:true]")
	forgotten(t, transport)
}

// Each request must get its own answer, while others are abandoned, and the server
// has few streams and keeps retiring its connections.
func TestManyRequestsOnSockets(t *testing.T) {
	for _, proto := range []string{"plain", "HTTP/1.1", "HTTP/2.0"} {
		t.Run(proto, func(t *testing.T) {
			var served atomic.Int64
			server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if served.Add(1)%200 == 0 {
					w.Header().Set("Connection", "close") // a GOAWAY on HTTP/2
				}
				fmt.Fprint(w, r.Proto, r.Header["Accept-Encoding"], strings.Repeat(r.URL.Path, 1000))
			}))
			server.EnableHTTP2, server.Config.ErrorLog = proto == "HTTP/2.0", log.New(io.Discard, "", 0)
			server.Config.HTTP2 = &http.HTTP2Config{MaxConcurrentStreams: 6}
			m := model(new(net.Dialer).DialContext)
			if m.MaxIdleConns, m.MaxIdleConnsPerHost = 8, 8; proto == "plain" {
				server.Start()
				proto = "HTTP/1.1"
			} else {
				server.StartTLS()
				expect(t, "it is verified", strings.Contains(get(t.Context(), New(m), server.URL), "failed to verify"), true)
				m.TLSClientConfig.RootCAs = server.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs
			}
			defer server.Close()
			transport := New(m)
			var wg sync.WaitGroup
			for worker := range uint64(8) {
				wg.Go(func() {
					r := rand.New(rand.NewPCG(worker, 0))
					for i := range 100 {
						path := fmt.Sprintf("/%d-%d", worker, i)
						ctx, cancel := context.WithCancel(t.Context())
						if r.IntN(20) == 0 {
							time.AfterFunc(time.Duration(r.IntN(500))*time.Microsecond, cancel)
						}
						got := get(ctx, transport, server.URL+path)
						if got != "200 "+proto+"[gzip]"+strings.Repeat(path, 1000) && got != "error: context canceled" {
							t.Errorf("%s: %.100s", path, got)
						}
						cancel()
					}
				})
			}
			wg.Wait()
			forgotten(t, transport)
		})
	}
}

func TestAnHTTP2ConnectionThatClosedUnusedIsLeft(t *testing.T) {
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.EnableHTTP2, server.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	m := model(new(net.Dialer).DialContext)
	m.TLSClientConfig = server.Client().Transport.(*http.Transport).TLSClientConfig
	transport := New(m)
	c, err := transport.pool.take(t.Context(), target{server.Listener.Addr().String(), true}, false)
	if err != nil {
		t.Fatal(err)
	}
	c.release(true)
	for server.CloseClientConnections(); c.http2.Err() == nil; {
		time.Sleep(time.Millisecond) // sockets need real time
	}
	expect(t, "result", get(t.Context(), transport, server.URL), "404 404 page not found\n")
	forgotten(t, transport)
}

// rationing serves HTTP/2 and takes the first n requests of each connection.
func rationing(n uint32, conns *atomic.Int64) *httptest.Server {
	server := httptest.NewUnstartedServer(nil)
	server.EnableHTTP2, server.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	server.Config.TLSNextProto = map[string]func(*http.Server, *tls.Conn, http.Handler){"h2": func(_ *http.Server, c *tls.Conn, _ http.Handler) {
		conns.Add(1)
		_, _ = io.CopyN(io.Discard, c, int64(len(http2.ClientPreface)))
		f := http2.NewFramer(c, c)
		for err := f.WriteSettings(); err == nil; {
			var frame http2.Frame
			if frame, err = f.ReadFrame(); err != nil || frame.Header().Type != http2.FrameHeaders {
				continue
			}
			if id := frame.Header().StreamID; id < 2*n {
				err = f.WriteHeaders(http2.HeadersFrameParam{StreamID: id, BlockFragment: []byte{0x88}, EndStream: true, EndHeaders: true}) // 200
			} else if id == 2*n+1 {
				err = f.WriteGoAway(max(id, 2)-2, http2.ErrCodeNo, nil)
			}
		}
	}}
	server.StartTLS()
	return server
}

func TestAGoAwayIsAFaultOnlyIfNothingIsServed(t *testing.T) {
	for _, c := range []struct {
		each     uint32
		requests int
	}{{2, 20}, {0, 1}} {
		var conns atomic.Int64
		server := rationing(c.each, &conns)
		m := model(new(net.Dialer).DialContext)
		m.TLSClientConfig = server.Client().Transport.(*http.Transport).TLSClientConfig
		transport := New(m)
		var wg sync.WaitGroup
		for range c.requests {
			wg.Go(func() {
				got := get(t.Context(), transport, server.URL)
				expect(t, got, got == "200 ", c.each > 0)
			})
		}
		if wg.Wait(); c.each == 0 {
			expect(t, "connections", conns.Load(), 1+maxResends)
		}
		forgotten(t, transport)
		server.Close()
	}
}

func TestTakes(t *testing.T) {
	m := model(nil)
	m.Proxy = func(r *http.Request) (*url.URL, error) { return map[string]*url.URL{"far.test": {}}[r.URL.Host], nil }
	for request, want := range map[string]bool{
		"GET http://a.test Range:a": true, "HEAD https://a.test A:b": true, "POST http://a.test A:b": false, "GET http://far.test A:b": false,
		"GET http://ü.test A:b": false, "GET http://a.test Connection:close": false, "GET http://a.test A:\x00": false,
	} {
		words := strings.Fields(request)
		req, _ := http.NewRequest(words[0], words[1], nil)
		name, value, _ := strings.Cut(words[2], ":")
		req.Header.Set(name, value)
		expect(t, request, New(m).Takes(req), want)
	}
}
