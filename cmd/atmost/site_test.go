package main

import (
	"cmp"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"time"
)

// A site is a server whose paths each behave in one way, and which counts what
// it is asked.
type site struct {
	*httptest.Server
	gate chan struct{} // closing it ends every /hold

	mu                    sync.Mutex
	hits                  map[string]int // by path and query
	busy, busiest, denied int
	clients               map[string]bool
}

func newSite() *site {
	s := &site{gate: make(chan struct{}), hits: map[string]int{}, clients: map[string]bool{}}
	s.Server = httptest.NewUnstartedServer(s)
	return s
}

func (s *site) Close() {
	s.CloseClientConnections()
	s.Server.Close()
}

func (s *site) counts() map[string]int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.hits)
}

func (s *site) total() (n int) {
	for _, hits := range s.counts() {
		n += hits
	}
	return n
}

func (s *site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	kind, arg, _ := strings.Cut(r.URL.Path[1:], "/")
	n, _ := strconv.Atoi(arg)
	s.mu.Lock()
	s.hits[r.URL.RequestURI()]++
	hit := s.hits[r.URL.RequestURI()]
	s.clients[r.RemoteAddr] = true
	s.mu.Unlock()

	hold := func() {
		select {
		case <-s.gate:
		case <-r.Context().Done():
		}
	}
	switch kind {
	case "status":
		w.WriteHeader(n)
		fmt.Fprint(w, "error page")
	case "flaky": // fails n times
		if hit <= n {
			w.WriteHeader(http.StatusInternalServerError)
		}
	case "refuse": // n times
		if hit <= n {
			w.Header().Set("Retry-After", cmp.Or(r.FormValue("wait"), "0.01"))
			w.WriteHeader(http.StatusTooManyRequests)
		}
	case "limited": // to n at once
		s.serveLimited(w, n)
	case "echo":
		fmt.Fprintf(w, "%s %s %s %s;", r.Proto, r.Method, r.Host, body)
		_ = r.Header.Write(w)
	case "redirect":
		http.Redirect(w, r, cmp.Or(r.FormValue("to"), r.URL.Path), n)
	case "setter": // of cookies, and of a location as it is given
		w.Header()["Set-Cookie"] = r.URL.Query()["cookie"]
		w.Header().Set("Location", r.FormValue("to"))
		w.WriteHeader(http.StatusFound)
	case "packed": // in the way that arg names
		servePacked(w, arg, r.FormValue("as"))
	case "raw": // with that header line
		conn, _, _ := w.(http.Hijacker).Hijack()
		fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\n%s\r\nContent-Length: 2\r\n\r\nok", r.FormValue("line"))
		conn.Close()
	case "json": // padded by n bytes
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, "{\n \"file\": \"x\", \"bytes\": 3, \"pad\": %q\n}\n", strings.Repeat("x", n))
	case "usage": // of n tokens
		fmt.Fprintf(w, `{"usage": {"total_tokens": %d}}`, n)
	case "binary":
		fmt.Fprint(w, "\xff\x00")
	case "size":
		w.WriteHeader(http.StatusOK)
		w.(http.Flusher).Flush()
		fmt.Fprint(w, strings.Repeat("x", n))
	case "grow": // by a byte each time
		fmt.Fprint(w, strings.Repeat("x", hit))
	case "vast", "endless":
		if kind == "vast" {
			w.Header().Set("Content-Length", strconv.FormatInt(1<<60, 10))
		}
		for piece, err := make([]byte, 32<<10), error(nil); err == nil && r.Method != http.MethodHead; {
			_, err = w.Write(piece)
		}
	case "sleep":
		time.Sleep(time.Duration(n) * time.Millisecond)
	case "drip": // n bytes, slowly
		for range n {
			fmt.Fprint(w, "x")
			w.(http.Flusher).Flush()
			time.Sleep(50 * time.Millisecond)
		}
	case "hold":
		hold()
	case "half", "cut":
		w.Header().Set("Content-Length", "8")
		fmt.Fprint(w, "half")
		w.(http.Flusher).Flush()
		if kind == "half" {
			hold()
			fmt.Fprint(w, "rest")
		}
	case "signer": // of URLs at to, which are good for n milliseconds
		http.Redirect(w, r, fmt.Sprintf("%s/signed?until=%d", r.FormValue("to"), time.Now().UnixMilli()+int64(n)), http.StatusFound)
	case "signed":
		if until, _ := strconv.ParseInt(r.FormValue("until"), 10, 64); time.Now().UnixMilli() > until {
			w.WriteHeader(http.StatusForbidden)
		}
	case "spent":
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusTooManyRequests)
		fmt.Fprint(w, `{"error":{"message":"Out of credit.\u001b[2J","type":"insufficient_quota","code":"insufficient_quota"}}`)
	case "advise": // a retry, n times
		if hit <= n {
			w.Header().Set("X-Should-Retry", "true")
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	case "nohead": // answers HEAD with n, or never, and GET with the status in get
		if r.Method != http.MethodHead {
			n, _ = strconv.Atoi(cmp.Or(r.FormValue("get"), "200"))
		} else if n == 0 {
			hold()
			return
		}
		w.WriteHeader(n)
	case "unfinished": // has status n, and a body that never comes
		w.Header().Set("Location", "/a")
		w.WriteHeader(n)
		w.(http.Flusher).Flush()
		hold()
	case "file":
		serveFile(w, r, hit, hold)
	case "drop":
		panic(http.ErrAbortHandler)
	default:
		fmt.Fprint(w, r.URL.EscapedPath())
	}
}

func servePacked(w http.ResponseWriter, how, label string) {
	w.Header().Set("Content-Encoding", cmp.Or(label, how))
	var packer io.WriteCloser
	switch how {
	case "gzip":
		packer = gzip.NewWriter(w)
	case "zlib":
		packer = zlib.NewWriter(w)
	case "deflate":
		packer, _ = flate.NewWriter(w, flate.BestSpeed)
	default:
		fmt.Fprint(w, "as it was sent")
		return
	}
	fmt.Fprint(packer, "unpacked")
	packer.Close()
}

func (s *site) serveLimited(w http.ResponseWriter, limit int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.busy >= limit {
		s.denied++
		w.WriteHeader(http.StatusTooManyRequests)
		return
	}
	s.busy++
	s.busiest = max(s.busiest, s.busy)
	s.mu.Unlock()
	time.Sleep(10 * time.Millisecond)
	s.mu.Lock()
	s.busy--
}
