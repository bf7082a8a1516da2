package httplimit

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// listen serves each connection on loopback with serve, and returns the URL.
func listen(t *testing.T, serve func(net.Conn)) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	go func() {
		for {
			c, err := l.Accept()
			if err != nil {
				return
			}
			go func() {
				defer c.Close()
				serve(c)
			}()
		}
	}()
	return "http://" + l.Addr().String()
}

// A rebuff is what an HTTP/2 server does instead of answering a stream.
type rebuff func(f *http2.Framer, stream uint32) error

func reset(code http2.ErrCode) rebuff {
	return func(f *http2.Framer, stream uint32) error { return f.WriteRSTStream(stream, code) }
}

func goAway(f *http2.Framer, _ uint32) error { return f.WriteGoAway(0, http2.ErrCodeNo, nil) }

func goAwayAfter(f *http2.Framer, stream uint32) error {
	return cmp.Or(f.WriteGoAway(stream, http2.ErrCodeInternal, []byte("REFUSED_STREAM")), io.EOF)
}

func writeHeader(f *http2.Framer, stream uint32, ends bool, fields ...hpack.HeaderField) error {
	var block bytes.Buffer
	for _, field := range fields {
		_ = hpack.NewEncoder(&block).WriteField(field)
	}
	return f.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: block.Bytes(), EndStream: ends, EndHeaders: true})
}

func status(code string) hpack.HeaderField { return hpack.HeaderField{Name: ":status", Value: code} }

func resetAfterHints(f *http2.Framer, stream uint32) error {
	return cmp.Or(writeHeader(f, stream, false, status("103")), f.WriteRSTStream(stream, http2.ErrCodeProtocol))
}

func endlessHints(f *http2.Framer, stream uint32) (err error) {
	for range 2 * maxInterim {
		err = cmp.Or(err, writeHeader(f, stream, false, status("103")))
	}
	return err
}

func garble(f *http2.Framer, stream uint32) error {
	return writeHeader(f, stream, true, status("200"), hpack.HeaderField{Name: "; REFUSED_STREAM", Value: "1"})
}

// rebuffing serves HTTP/2, counts whole requests in got, and rebuffs the first n.
func rebuffing(t *testing.T, n int64, how rebuff, got *atomic.Int64) string {
	return listen(t, func(c net.Conn) {
		_, _ = io.CopyN(io.Discard, c, int64(len(http2.ClientPreface)))
		f := http2.NewFramer(c, c)
		for err := f.WriteSettings(); err == nil; {
			var frame http2.Frame
			if frame, err = f.ReadFrame(); err != nil {
				return
			}
			request, ok := frame.(interface{ StreamEnded() bool })
			switch stream := frame.Header().StreamID; {
			case !ok || !request.StreamEnded():
			case got.Add(1) <= n:
				err = how(f, stream)
			default:
				err = writeHeader(f, stream, true, status("200"))
			}
		}
		_ = c.(*net.TCPConn).CloseWrite()
		_, _ = io.Copy(io.Discard, c)
	})
}

func h2c() *http.Transport {
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	return &http.Transport{Protocols: &protocols}
}

// try sends one request, and returns what Outcome makes of it.
func try(t *testing.T, rt http.RoundTripper, method, url, body, lines string) error {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	must(t, err)
	req.Header = headers(lines)
	resp, err := rt.RoundTrip(req)
	if err == nil {
		defer resp.Body.Close()
	}
	return Outcome(ctx, req, resp, err)
}

func TestHTTP2ResendsOnlyWhatTheServerIgnored(t *testing.T) {
	for _, c := range []struct {
		name    string
		how     rebuff
		ignored bool
	}{
		{"PROTOCOL_ERROR", reset(http2.ErrCodeProtocol), false},
		{"INTERNAL_ERROR", reset(http2.ErrCodeInternal), false},
		{"a reset after 103", resetAfterHints, false},
		{"a garbled answer", garble, false},
		{"GOAWAY after it", goAwayAfter, false},
		{"REFUSED_STREAM", reset(http2.ErrCodeRefusedStream), true},
		{"GOAWAY before it", goAway, true},
	} {
		for _, body := range []string{"order", ""} {
			for name, wrap := range map[string]func(*http.Transport) http.RoundTripper{
				"Sender":    func(b *http.Transport) http.RoundTripper { return NewSender(b) },
				"Transport": func(b *http.Transport) http.RoundTripper { return &Transport{Base: b} },
				"wrapped":   func(b *http.Transport) http.RoundTripper { return &Transport{Base: baseFunc(b.RoundTrip)} },
			} {
				t.Run(fmt.Sprint(c.name, "/", name, "/", body), func(t *testing.T) {
					var got atomic.Int64
					base := h2c()
					defer base.CloseIdleConnections()
					err := try(t, wrap(base), http.MethodPost, rebuffing(t, 1, c.how, &got), body, "")
					// Without a body, net/http does not show whether it was a GOAWAY or a reset.
					if c.ignored && (body != "" || c.name == "REFUSED_STREAM") {
						must(t, err)
						equal(t, "requests", got.Load(), 2)
						return
					}
					equal(t, "outcome", kindOf(err), "throttled, final")
					equal(t, "known not applied", NotApplied(err), false)
					equal(t, "requests", got.Load(), 1)
				})
			}
		}
	}
}

func TestEndlessRebuffsEndAnAttempt(t *testing.T) {
	for _, c := range []struct {
		method, body string
		how          rebuff
		requests     int64
	}{
		{http.MethodGet, "", reset(http2.ErrCodeProtocol), 1 + maxResends},
		{http.MethodGet, "", resetAfterHints, 1 + maxResends},
		{http.MethodGet, "", endlessHints, 1},
		{http.MethodPost, "order", reset(http2.ErrCodeRefusedStream), 1 + maxResends},
		{http.MethodPost, "", reset(http2.ErrCodeRefusedStream), 1 + maxResends},
	} {
		var got atomic.Int64
		s := NewSender(h2c())
		err := try(t, s, c.method, rebuffing(t, 1000, c.how, &got), c.body, "")
		equal(t, c.method+" outcome", kindOf(err), "retry")
		equal(t, c.method+" requests", got.Load(), c.requests)
		s.CloseIdleConnections()
	}
}

func TestHTTP1DoesNotResendForAnIdempotencyKey(t *testing.T) {
	for _, lines := range []string{"", "Idempotency-Key:", "Idempotency-Key: 1", "X-Idempotency-Key: 1"} {
		for _, body := range []string{"order", ""} {
			var posts atomic.Int64
			server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				if r.Method == http.MethodPost && posts.Add(1) == 1 {
					_, _ = io.Copy(io.Discard, r.Body)
					panic(http.ErrAbortHandler)
				}
			}))
			transport := &Transport{Retries: -1}
			must(t, try(t, transport, http.MethodGet, server.URL, "", "")) // only a used connection is doubted
			equal(t, "it failed", try(t, transport, http.MethodPost, server.URL, body, lines) != nil, true)
			server.Close()
			equal(t, fmt.Sprintf("POSTs with %q, %q", lines, body), posts.Load(), 1)
		}
	}
}

func TestAServersWordsDoNotMakeAPostUnsent(t *testing.T) {
	for _, words := range []string{"REFUSED_STREAM", "http: server closed idle connection"} {
		var posts atomic.Int64
		url := listen(t, func(c net.Conn) {
			if req, err := http.ReadRequest(bufio.NewReader(c)); err == nil {
				_, _ = io.Copy(io.Discard, req.Body)
				posts.Add(1)
				_, _ = io.WriteString(c, "HTTP/1.1 200 OK\r\nContent-Length: "+words+"\r\n\r\n")
			}
		})
		equal(t, "known not applied", NotApplied(try(t, NewSender(&http.Transport{}), http.MethodPost, url, "order", "")), false)
		equal(t, "POSTs", posts.Load(), 1)
	}
}

// A dialer's context has the trace of the request that caused the dial.
func TestADialerMayMakeRequestsOfItsOwn(t *testing.T) {
	for _, body := range []string{"order", ""} {
		eachProtocol(t, "to look up a name/"+body, func(s *site) {
			s.handler = func(w http.ResponseWriter, r *http.Request) {
				if time.Sleep(10 * ms); r.Host == "dns.test" {
					time.Sleep(25 * ms)
				}
				_, _ = io.Copy(w, r.Body)
			}
			base := s.transport.Base.(*http.Transport)
			resolver := base.Clone()
			defer resolver.CloseIdleConnections()
			base.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
				lookup, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://dns.test", nil)
				resp, err := resolver.RoundTrip(lookup)
				if err != nil {
					return nil, err
				}
				_ = resp.Body.Close()
				return s.dial(ctx, network, address)
			}
			post := func() {
				equal(s.T, "response", s.fetch(s.Context(), http.MethodPost, home, strings.NewReader(body)), "200 "+body)
			}
			post()
			var wg sync.WaitGroup
			for range 4 { // these take a connection that comes free while their own dial is under way
				wg.Go(post)
			}
			wg.Wait()
			time.Sleep(time.Second)
		})
	}
}

// The second POST takes the first one's connection at 10 ms, which breaks at 20 ms.
// Its own dial, begun at 1 ms, makes a request at any time meanwhile.
func TestADialersRequestNeitherFailsNorRepeatsAPost(t *testing.T) {
	for _, wrapped := range []bool{false, true} {
		for _, breaks := range []bool{false, true} {
			for _, begins := range []time.Duration{0, 12 * ms} {
				for _, takes := range []time.Duration{ms, 14 * ms, 50 * ms} {
					eachProtocol(t, fmt.Sprint(wrapped, breaks, begins, takes), func(s *site) {
						var posts atomic.Int64
						s.handler = func(_ http.ResponseWriter, r *http.Request) {
							if r.Host == "dns.test" {
								time.Sleep(takes)
							} else if time.Sleep(10 * ms); r.Method == http.MethodPost && posts.Add(1) == 1 && breaks {
								panic(http.ErrAbortHandler)
							}
						}
						base := s.transport.Base.(*http.Transport)
						resolver := base.Clone()
						defer resolver.CloseIdleConnections()
						defer base.CloseIdleConnections()
						base.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
							if s.dials.Load() > 0 {
								time.Sleep(begins)
								_ = try(s.T, baseFunc(func(r *http.Request) (*http.Response, error) {
									return resolver.RoundTrip(r.WithContext(ctx))
								}), http.MethodGet, "http://dns.test", "", "")
								time.Sleep(9 * ms)
							}
							return s.dial(ctx, network, address)
						}
						if s.transport.Retries = -1; wrapped {
							s.transport.Base = baseFunc(base.RoundTrip)
						}
						go s.get(home)
						time.Sleep(ms)
						err := try(s.T, s.transport, http.MethodPost, home, "", "Idempotency-Key: 1") // which net/http would resend
						time.Sleep(time.Second)
						equal(s.T, fmt.Sprint("it failed, with ", err), err != nil, breaks)
						equal(s.T, "POSTs", posts.Load(), 1)
					})
				}
			}
		}
	}
}

func TestAnUploadSurvivesTheChangeOfAnIdleConnection(t *testing.T) {
	eachProtocol(t, "without GetBody", func(s *site) {
		s.refuseFirst(0, 0, "")
		for range 3 {
			equal(s.T, "response", s.fetch(s.Context(), http.MethodPost, home, io.MultiReader(strings.NewReader("order"))), "200 order")
			time.Sleep(time.Second)
		}
	})
}

func TestAnUnreadableUploadDoesNotSlowItsHost(t *testing.T) {
	eachProtocol(t, "as when a proxy's client leaves", func(s *site) {
		s.handler = func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }
		began := time.Now()
		for range 10 {
			got := s.fetch(s.Context(), http.MethodPost, home, iotest.ErrReader(errors.New("bad disk")))
			equal(s.T, got, strings.HasSuffix(got, "bad disk"), true)
		}
		equal(s.T, "time", time.Since(began), 0)
	})
}

func TestAPostIsRetriedAfterABrokenHandshake(t *testing.T) {
	var conns, posts atomic.Int64
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { posts.Add(1) }))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.Config.ConnState = func(c net.Conn, state http.ConnState) {
		if state == http.StateNew && conns.Add(1) == 1 {
			_ = c.Close()
		}
	}
	server.StartTLS()
	defer server.Close()
	must(t, try(t, &Transport{Base: server.Client().Transport}, http.MethodPost, server.URL, "order", ""))
	equal(t, "POSTs", posts.Load(), 1)
}

func TestAFileIsSentAgainIfNoneOfItWasRead(t *testing.T) {
	for failures, want := range map[int]string{2: "200 order", 1e9: "error"} {
		eachProtocol(t, want, func(s *site) {
			s.refuseFirst(0, 0, "")
			s.transport.Base.(*http.Transport).DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
				if time.Sleep(ms); s.dials.Add(1) <= int64(failures) {
					return nil, errors.New("no route")
				}
				return s.dial(ctx, network, address)
			}
			name := filepath.Join(s.TempDir(), "body")
			must(s.T, os.WriteFile(name, []byte("order"), 0o600))
			file, err := os.Open(name)
			must(s.T, err)
			got, _, _ := strings.Cut(s.fetch(s.Context(), http.MethodPost, home, file), ":")
			equal(s.T, "response", got, want)
			synctest.Wait()
			equal(s.T, "closed", errors.Is(file.Close(), os.ErrClosed), true)
		})
	}
}

// A base that does not trace its writes may have sent anything.
func TestAnOpaqueBaseIsNotTakenToHaveSentNothing(t *testing.T) {
	for _, conn := range []net.Conn{nil, &net.TCPConn{}} {
		calls := 0
		base := baseFunc(func(r *http.Request) (*http.Response, error) {
			if calls++; conn != nil {
				trace := httptrace.ContextClientTrace(r.Context())
				trace.GetConn(r.Host)
				trace.GotConn(httptrace.GotConnInfo{Conn: conn})
			}
			return nil, io.EOF
		})
		equal(t, "it failed", errors.Is(try(t, &Transport{Base: base}, http.MethodPost, home, "order", ""), io.EOF), true)
		equal(t, "calls", calls, 1)
	}
}

func TestABaseMayMakeRequestsOfItsOwn(t *testing.T) {
	eachProtocol(t, "for a token", func(s *site) {
		s.refuseFirst(0, 0, "")
		inner := s.transport.Base
		defer inner.(*http.Transport).CloseIdleConnections()
		s.transport.Base = baseFunc(func(r *http.Request) (*http.Response, error) {
			token, err := http.NewRequestWithContext(r.Context(), http.MethodPost, "http://login.test", nil)
			must(s.T, err)
			resp, err := inner.RoundTrip(token)
			must(s.T, err)
			must(s.T, resp.Body.Close())
			return inner.RoundTrip(r)
		})
		equal(s.T, "response", s.fetch(s.Context(), http.MethodPost, home, strings.NewReader("order")), "200 order")
	})
}

// Requests of every kind pick the connection while one of them retires it.
func TestAnIdleHTTP2ConnectionIsRetiredWithoutLoss(t *testing.T) {
	var got, conns atomic.Int64
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		got.Add(1)
	}))
	server.EnableHTTP2, server.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			conns.Add(1)
		}
	}
	server.StartTLS()
	defer server.Close()
	s := NewSender(server.Client().Transport)
	send := func(method, body string) { equal(t, method, try(t, s, method, server.URL, body, ""), nil) }
	send(http.MethodGet, "")
	time.Sleep(firstTrusted + 10*ms) // sockets need real time
	send(http.MethodPost, "")
	equal(t, "connections", conns.Load(), 2)
	for range 5 {
		s.idle.trusted = nil
		time.Sleep(firstTrusted + 10*ms)
		var wg sync.WaitGroup
		for range 4 {
			wg.Go(func() { send(http.MethodGet, "") })
			wg.Go(func() { send(http.MethodPost, "order") })
			wg.Go(func() { send(http.MethodPost, "") })
		}
		wg.Wait()
	}
	equal(t, "requests", got.Load(), 2+5*12)
	equal(t, "claims left", len(s.shared.claims), 0)
}

// closingIdle returns a transport to a server that stops reading a connection after
// timeout. The client learns of that only a round trip later.
func closingIdle(timeout time.Duration, posts, dials *atomic.Int64) *http.Transport {
	const roundTrip = 100 * ms
	return &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		dials.Add(1)
		client, c := net.Pipe()
		go func() {
			defer c.Close()
			for r := bufio.NewReader(c); ; {
				_ = c.SetReadDeadline(time.Now().Add(timeout - roundTrip))
				req, err := http.ReadRequest(r)
				if err != nil {
					_ = c.SetReadDeadline(time.Now().Add(roundTrip))
					_, _ = io.Copy(io.Discard, c)
					return
				}
				if _, err := io.Copy(io.Discard, req.Body); err != nil {
					return
				}
				posts.Add(1)
				_, _ = io.WriteString(c, "HTTP/1.1 204 No Content\r\n\r\n")
			}
		}()
		return client, nil
	}}
}

func TestAPostAvoidsAConnectionThatIsAboutToClose(t *testing.T) {
	const n = 240
	run := func(timeout time.Duration, body string, wrap func(*http.Transport) http.RoundTripper) (lost, dialed int64) {
		synctest.Test(t, func(t *testing.T) {
			var posts, dials atomic.Int64
			rt := wrap(closingIdle(timeout, &posts, &dials))
			for i := range n {
				if try(t, rt, http.MethodPost, home, body, "") != nil {
					lost++
				}
				time.Sleep(time.Duration(i*37%120) * 10 * ms) // up to 1.2 s
			}
			equal(t, "POSTs", posts.Load(), n-lost)
			dialed = dials.Load()
			time.Sleep(2 * timeout)
		})
		return lost, dialed
	}
	sender := func(b *http.Transport) http.RoundTripper { return NewSender(b) }
	for _, timeout := range []time.Duration{300 * ms, time.Second} {
		for _, body := range []string{"order", ""} {
			bare, _ := run(timeout, body, func(b *http.Transport) http.RoundTripper { return b })
			lost, _ := run(timeout, body, sender)
			if t.Logf("closing after %v: net/http loses %d of %d, a Sender %d", timeout, bare, n, lost); bare == 0 || lost > 0 {
				t.Fail()
			}
		}
	}
	if _, dialed := run(time.Minute, "order", sender); dialed > n*6/10 {
		t.Errorf("%d connections to a server that keeps them", dialed)
	}
}
