package fetch

import (
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/atmost/atmost/cmd/atmost/internal/pipeline"
)

func TestAReplacedTransportKeepsNoConnection(t *testing.T) {
	transport, err := newTransport(Settings{}, pipeline.Settings{Jobs: 1})
	if err != nil {
		t.Fatal(err)
	}
	var open sync.WaitGroup
	var drop sync.Once
	var get func(path string)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/drop" {
			drop.Do(func() {
				transport.dials.Store(-1) // the next dial replaces it
				get("/")
				panic(http.ErrAbortHandler) // net/http sends it again, on the old one
			})
		}
	}))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			open.Add(1)
		case http.StateClosed:
			open.Done()
		}
	}
	get = func(path string) {
		req, _ := http.NewRequest(http.MethodOptions, server.URL+path, nil)
		if resp, err := transport.RoundTrip(req); err != nil {
			t.Error(err)
		} else {
			resp.Body.Close()
		}
	}
	server.Start()
	defer server.Close()

	get("/")
	get("/drop")
	closed := make(chan struct{})
	go func() { open.Wait(); close(closed) }()
	select {
	case <-closed:
	case <-time.After(10 * time.Second):
		t.Error("a connection is still open")
	}
}

func TestStrayBytesAreNotLogged(t *testing.T) {
	var logged strings.Builder
	log.SetOutput(&logged)
	transport, err := newTransport(Settings{}, pipeline.Settings{Jobs: 1})
	if err != nil {
		t.Fatal(err)
	}
	closed := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		defer close(closed)
		conn, _, _ := w.(http.Hijacker).Hijack()
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 204 No Content\r\n\r\nstray")
		_, _ = io.Copy(io.Discard, conn)
	}))
	defer server.Close()
	req, _ := http.NewRequest(http.MethodOptions, server.URL, nil)
	resp, err := transport.RoundTrip(req)
	if err != nil {
		t.Fatal(err)
	}
	resp.Body.Close()
	if <-closed; logged.Len() > 0 {
		t.Errorf("logged %q", &logged)
	}
}
