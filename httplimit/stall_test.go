package httplimit

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/atmost/atmost"
)

func hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func TestHostsThatHangEndTheirRequests(t *testing.T) {
	eachProtocol(t, "under defaults", func(s *site) {
		s.handler, s.transport.Limiter = hang, atmost.New(defaultLimit, atmost.PerKey(defaultPerHost), atmost.Adaptive())
		began := time.Now()
		var wg sync.WaitGroup
		for i := range 40 {
			wg.Go(func() {
				_, err := s.open(s.Context(), http.MethodGet, fmt.Sprintf("http://%d.test", i%2), nil) //nolint:bodyclose // there is none
				if !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "Transport.Stall") {
					s.Errorf("got %v", err)
				}
			})
		}
		if wg.Wait(); time.Since(began) > 4*time.Minute {
			s.Errorf("took %v", time.Since(began))
		}
	})
}

// slowly yields a byte after each pause.
type slowly struct {
	left  int
	pause time.Duration
}

func (r *slowly) Read(p []byte) (int, error) {
	if r.left--; r.left < 0 {
		return 0, io.EOF
	}
	time.Sleep(r.pause)
	return copy(p, "x"), nil
}

func TestStall(t *testing.T) {
	const long = 50 * time.Minute
	after := func(d time.Duration) http.HandlerFunc {
		return func(http.ResponseWriter, *http.Request) { time.Sleep(d) }
	}
	pausing := func(length string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header()["Content-Length"] = strings.Fields(length)
			_, _ = io.WriteString(w, "a")
			w.(http.Flusher).Flush()
			time.Sleep(long)
			_, _ = io.WriteString(w, "b")
		}
	}
	reading := func(pause time.Duration) http.HandlerFunc {
		return func(_ http.ResponseWriter, r *http.Request) {
			for err := error(nil); err == nil; time.Sleep(pause) {
				_, err = io.CopyN(io.Discard, r.Body, 1<<20)
			}
		}
	}
	text := func(n int) func() io.Reader {
		return func() io.Reader { return strings.NewReader(strings.Repeat("x", n)) }
	}
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		body    func() io.Reader // of a POST
		setup   func(*site)
		cut     time.Duration // 0 if it succeeds
	}{
		"a new host":        {handler: after(long), cut: firstStall},
		"a first long poll": {handler: after(90 * time.Second)},
		"a later long poll": {handler: after(11 * time.Minute), setup: func(s *site) { s.refuseFirst(0, 0, ""); s.get(home) }},
		"a slow model":      {handler: after(14 * time.Minute), body: text(5)},
		"a POST that hangs": {handler: after(long), body: text(5), cut: defaultStall, setup: func(s *site) { s.transport.Retries = 3 }},
		"a slow source":     {handler: reading(0), body: func() io.Reader { return &slowly{3, long} }},
		"a slow upload":     {handler: reading(4 * time.Minute), body: text(6 << 20)},
		"a stuck upload":    {handler: after(long), body: text(6 << 20), cut: defaultStall},
		"a silent stream":   {handler: pausing("")},
		"a stuck body":      {handler: pausing("2"), cut: defaultStall},
		"one that Classify reads": {handler: pausing("2"), cut: defaultStall, setup: func(s *site) {
			s.transport.Classify = func(resp *http.Response) error { _, _ = io.ReadAll(resp.Body); return nil }
		}},
		"a Transport's queue": {handler: after(0), setup: func(s *site) {
			inner := atmost.New(1)
			must(s.T, inner.Go(s.Context(), func(context.Context) { time.Sleep(long) }))
			s.transport.Base = &Transport{Base: s.transport.Base, Limiter: inner}
		}},
		"Stall":          {handler: after(long), cut: time.Second, setup: func(s *site) { s.transport.Stall = time.Second }},
		"no Stall":       {handler: after(long), setup: func(s *site) { s.transport.Stall = -1 }},
		"Client.Timeout": {handler: after(long), setup: func(s *site) { s.client.Timeout = time.Hour }},
		"the base's":     {handler: after(long), setup: func(s *site) { s.transport.Base.(*http.Transport).ResponseHeaderTimeout = time.Hour }},
		"Timeout": {handler: after(long), setup: func(s *site) {
			s.transport.Options = func(*http.Request) []atmost.TaskOption { return []atmost.TaskOption{atmost.Timeout(time.Hour)} }
		}},
	} {
		eachProtocol(t, name, func(s *site) {
			if s.transport.Limiter, s.transport.Retries = atmost.New(1), -1; c.setup != nil {
				c.setup(s)
			}
			s.handler = c.handler
			s.requests.Store(0)
			method, body := http.MethodGet, io.Reader(nil)
			if c.body != nil {
				method, body = http.MethodPost, c.body()
			}
			began := time.Now()
			got := s.fetch(s.Context(), method, home, body)
			equal(s.T, "requests", s.requests.Load(), 1)
			if equal(s.T, got, strings.Contains(got, "error"), c.cut > 0); c.cut > 0 {
				equal(s.T, "time", time.Since(began).Truncate(time.Second), c.cut)
			}
		})
	}
}

func TestAFinalFaultDoesNotWaitForItsBody(t *testing.T) {
	for timeout, want := range map[time.Duration]string{time.Hour: "sorry", time.Second: ""} {
		eachProtocol(t, timeout.String(), func(s *site) {
			s.transport.Options = func(*http.Request) []atmost.TaskOption { return []atmost.TaskOption{atmost.Timeout(timeout)} }
			s.handler = func(w http.ResponseWriter, _ *http.Request) {
				w.WriteHeader(http.StatusInternalServerError)
				w.(http.Flusher).Flush()
				time.Sleep(time.Minute)
				_, _ = io.WriteString(w, "sorry")
			}
			began := time.Now()
			resp, err := s.open(s.Context(), http.MethodPost, home, nil)
			must(s.T, err)
			defer resp.Body.Close()
			equal(s.T, "time", time.Since(began), 0)
			s.running(0)
			body, _ := io.ReadAll(resp.Body)
			equal(s.T, "body", string(body), want)
		})
	}
}

func TestEnterpriseSearchesHaveKeysOfTheirOwn(t *testing.T) {
	for path, want := range map[string]string{
		"/api/v3/search/issues": "/search", "/api/v3/search/code": "/search/code", "/api/v3/search/shoes": "", "/api/v3/repos/a/b": "", "/search/issues": "",
	} {
		equal(t, path, HostKey(&url.URL{Host: "git.test", Path: path}), "git.test"+want)
	}
}

// A third of its hosts hang.
type hangingHosts struct{ attempts atomic.Int64 }

func (h *hangingHosts) RoundTrip(req *http.Request) (*http.Response, error) {
	if host, _ := strconv.Atoi(req.URL.Host); host%3 == 0 {
		h.attempts.Add(1)
		<-req.Context().Done()
		return nil, context.Cause(req.Context())
	}
	time.Sleep(100 * ms)
	return &http.Response{StatusCode: http.StatusOK}, nil
}

func TestACrawlWithHostsThatHangEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		base, began := new(hangingHosts), time.Now()
		client := &http.Client{Transport: &Transport{Base: base}}
		var wg sync.WaitGroup
		for i := range 1500 {
			time.Sleep(ms)
			wg.Go(func() {
				resp, err := client.Get(fmt.Sprintf("http://%d/", i%300))
				if equal(t, "it failed", err != nil, i%3 == 0); err == nil {
					_ = resp.Body.Close()
				}
			})
		}
		if wg.Wait(); time.Since(began) > 4*time.Minute {
			t.Errorf("took %v and %d attempts", time.Since(began), base.attempts.Load())
		}
	})
}
