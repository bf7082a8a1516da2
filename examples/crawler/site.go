package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"time"
)

// A site is numbered pages, dealt out to several hosts, that link to each other.
type site struct {
	hosts []*httptest.Server
	pages int

	mu       sync.Mutex
	serving  map[string]int // by host
	peak     int
	requests int
}

func newSite(hosts, pagesEach int) *site {
	s := &site{pages: hosts * pagesEach, serving: map[string]int{}}
	for range hosts {
		s.hosts = append(s.hosts, httptest.NewServer(s))
	}
	return s
}

func (s *site) close() {
	for _, host := range s.hosts {
		host.Close()
	}
}

func (s *site) link(page int) string {
	return fmt.Sprintf("%s/%d", s.hosts[page%len(s.hosts)].URL, page%s.pages)
}

func (s *site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	s.requests++
	s.serving[r.Host]++
	s.peak = max(s.peak, s.serving[r.Host])
	s.mu.Unlock()
	time.Sleep(10 * time.Millisecond)
	s.mu.Lock()
	s.serving[r.Host]--
	s.mu.Unlock()

	page, _ := strconv.Atoi(r.URL.Path[1:])
	for _, to := range []int{0, page + 1, 2 * page, 7*page + 5} {
		fmt.Fprintf(w, "<a href=%q>page</a>\n", s.link(to))
	}
}
