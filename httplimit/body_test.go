package httplimit

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/atmost/atmost"
	"github.com/atmost/atmost/internal/redistest"
	"github.com/atmost/atmost/internal/watchdog"
	"github.com/atmost/atmost/redislimit"
)

// eachSocket runs fn against a server on loopback, over HTTP/1.1 and HTTP/2.
func eachSocket(t *testing.T, name string, handler http.HandlerFunc, fn func(*testing.T, *httptest.Server)) {
	for _, http2 := range []bool{false, true} {
		t.Run(fmt.Sprint(name, "/http2=", http2), func(t *testing.T) {
			server := httptest.NewUnstartedServer(handler)
			server.EnableHTTP2 = http2
			server.StartTLS()
			defer server.Close()
			defer server.CloseClientConnections()
			fn(t, server)
		})
	}
}

func TestADroppedBodyIsClosedWhenItIsCollected(t *testing.T) {
	left := make(chan struct{}, 1)
	endless := func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, "ab")
		w.(http.Flusher).Flush()
		<-r.Context().Done()
		left <- struct{}{}
	}
	for _, timeout := range []time.Duration{0, time.Hour} {
		eachSocket(t, fmt.Sprint("timeout ", timeout), endless, func(t *testing.T, server *httptest.Server) {
			transport := &Transport{Base: server.Client().Transport}
			resp, err := (&http.Client{Transport: transport, Timeout: timeout}).Get(server.URL) //nolint:bodyclose // on purpose
			must(t, err)
			body := resp.Body
			runtime.GC()
			runtime.GC()
			_, err = body.Read(make([]byte, 1))
			must(t, err)
			equal(t, "hosts while it is in use", len(transport.Keys()), 1)
			runtime.KeepAlive(body)
			redistest.Eventually(t, "the slot and the connection are free", func() bool {
				runtime.GC()
				return len(transport.Keys()) == 0 && len(left) == 1
			})
			<-left
		})
	}
}

func TestAnUnreadBodyEndsWithItsContext(t *testing.T) {
	transport := &Transport{Limiter: atmost.New(1), Base: baseFunc(func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(nil)}, nil
	})}
	for range 3 { // each needs the slot of the one before
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		resp, err := transport.RoundTrip(httptest.NewRequestWithContext(ctx, http.MethodGet, home, nil))
		must(t, err)
		defer resp.Body.Close()
		cancel()
	}
}

func TestDroppingABodyInSimulatedTimeIsNotFatal(t *testing.T) {
	eachProtocol(t, "it is left alone", func(s *site) {
		s.handler = func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok") }
		ctx, cancel := context.WithCancel(s.Context())
		defer cancel()
		equal(s.T, "simulated", simulated(), true)
		resp, err := s.open(ctx, http.MethodGet, home, nil) //nolint:bodyclose // on purpose
		must(s.T, err)
		_, _ = io.ReadFull(resp.Body, make([]byte, 2))
		runtime.GC()
	})
	runtime.GC()
}

func TestTrailersOutliveTheSlot(t *testing.T) {
	store := redis.NewClient(&redis.Options{Addr: redistest.Start(t).Addr})
	defer store.Close()
	limiters := map[string]*atmost.Limiter{"local": atmost.New(1), "shared": atmost.New(1, atmost.Shared(redislimit.New(store, "trailers")))}
	for kind, l := range limiters {
		for name, c := range map[string]struct {
			status         int
			body           string
			sized, declare bool
		}{
			"sized": {200, "ok", true, true}, "empty": {200, "", true, true}, "streamed": {200, "ok", false, true},
			"undeclared": {200, "ok", false, false}, "sized and undeclared": {200, "ok", true, false}, "an error": {502, "no", true, true},
		} {
			eachSocket(t, kind+"/"+name, func(w http.ResponseWriter, r *http.Request) {
				if c.declare {
					w.Header().Set("Trailer", "X-Status")
				}
				if c.sized && r.ProtoMajor == 2 { // HTTP/1 cannot have both
					w.Header().Set("Content-Length", fmt.Sprint(len(c.body)))
				}
				w.WriteHeader(c.status)
				_, _ = io.WriteString(w, c.body)
				w.(http.Flusher).Flush()
				time.Sleep(20 * ms)
				w.Header().Set(http.TrailerPrefix+"X-Status", "failed")
			}, func(t *testing.T, server *httptest.Server) {
				resp, err := (&http.Client{Transport: &Transport{Base: server.Client().Transport, Limiter: l, Retries: -1}}).Get(server.URL)
				must(t, err)
				defer resp.Body.Close()
				body, err := io.ReadAll(resp.Body)
				must(t, err)
				equal(t, "body and trailer", string(body)+resp.Trailer.Get("X-Status"), c.body+"failed")
			})
		}
	}
}

// A Timeout gives a slot a context of its own, as Shared does.
func TestAnAttemptFollowsItsSlotOnlyWhileItHasIt(t *testing.T) {
	eachProtocol(t, "contexts", func(s *site) {
		start := func(caller context.Context) *attempt {
			slot, err := s.transport.Limiter.Acquire(caller, atmost.Timeout(time.Second))
			must(s.T, err)
			a, err := startAttempt(caller, slot, nil, new(watchdog.Clock))
			must(s.T, err)
			return a
		}
		caller, cancel := context.WithTimeout(s.Context(), time.Minute)
		defer cancel()
		began := time.Now()
		held, released := start(caller), start(caller)
		released.release(nil)
		<-held.ctx.Done()
		equal(s.T, "the slot ends it", time.Since(began), time.Second)
		held.finish(nil)
		<-released.ctx.Done()
		equal(s.T, "the caller ends it", time.Since(began), time.Minute)
		equal(s.T, "its error", errors.Is(released.ctx.Err(), context.DeadlineExceeded), true)
	})
}
