package main

import (
	"cmp"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"time"
)

// A row is a job and the limit of its server.
type row struct {
	name    string
	items   int
	latency time.Duration

	atOnce      float64 // or else
	rate, burst float64 // a second, by a fixed window if burst is 0
	halves      bool    // for the middle third of the ideal time
	nginx       string  // a directive that enforces the limit in the server's stead

	status     int // of a refusal, if not 429
	retryAfter bool
	announces  bool
	plotted    bool
}

func (r row) ideal() time.Duration {
	rate := cmp.Or(r.rate, r.atOnce/r.latency.Seconds())
	if r.halves {
		rate *= 5.0 / 6
	}
	return time.Duration(float64(r.items) / rate * float64(time.Second))
}

// limitAt returns the limit, at once or a second, this far into the job.
func (r row) limitAt(at time.Duration) float64 {
	if r.halves && at*3/r.ideal() == 1 {
		return cmp.Or(r.rate, r.atOnce) / 2
	}
	return cmp.Or(r.rate, r.atOnce)
}

type server struct {
	row
	*httptest.Server

	mu     sync.Mutex
	began  time.Time
	busy   int
	tokens float64
	filled time.Time

	served   map[string]bool // by path
	accepted []acceptance
	refusals []time.Duration
}

type acceptance struct {
	at   time.Duration
	busy int
}

func serve(r row) *server {
	s := &server{row: r, served: map[string]bool{}}
	s.Server = httptest.NewServer(s)
	return s
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !s.admit(w.Header()) {
		if s.retryAfter {
			w.Header().Set("Retry-After", "1")
		}
		http.Error(w, "slow down", cmp.Or(s.status, http.StatusTooManyRequests))
		return
	}
	time.Sleep(s.latency)
	s.mu.Lock()
	s.busy--
	s.served[r.URL.Path] = true
	s.mu.Unlock()
	_, _ = io.WriteString(w, "ok\n")
}

func (s *server) admit(h http.Header) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	if s.began.IsZero() {
		s.began = now
	}
	at := now.Sub(s.began)
	limit := s.limitAt(at)
	switch {
	case s.nginx != "":
		s.tokens = 1
	case s.atOnce > 0:
		s.tokens = limit - float64(s.busy)
	case s.burst > 0:
		s.tokens = min(s.burst, s.tokens+limit*now.Sub(s.filled).Seconds())
	case now.Unix() != s.filled.Unix():
		s.tokens = limit
	}
	s.filled = now
	ok := s.tokens >= 1
	if ok {
		s.tokens--
		s.busy++
		s.accepted = append(s.accepted, acceptance{at, s.busy})
	} else {
		s.refusals = append(s.refusals, at)
	}
	if s.announces {
		h.Set("X-RateLimit-Remaining", strconv.Itoa(int(s.tokens)))
		h.Set("X-RateLimit-Reset", strconv.FormatInt(now.Unix()+1, 10))
	}
	return ok
}
