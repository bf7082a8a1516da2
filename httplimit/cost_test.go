package httplimit

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/atmost/atmost"
)

func BenchmarkTransport(b *testing.B) {
	req := httptest.NewRequest(http.MethodGet, home, nil)
	t := &Transport{Limiter: atmost.New(24), Base: baseFunc(func(r *http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, ContentLength: 2, Body: io.NopCloser(strings.NewReader("ok")), Request: r}, nil
	})}
	b.ReportAllocs()
	for b.Loop() {
		ctx, cancel := context.WithCancel(context.Background())
		resp, _ := t.RoundTrip(req.WithContext(ctx))
		_, _ = io.Copy(io.Discard, resp.Body)
		_ = resp.Body.Close()
		cancel()
	}
}

func BenchmarkHandler(b *testing.B) {
	req, w := httptest.NewRequest(http.MethodGet, home, nil), httptest.NewRecorder()
	h := Handler{Limiter: atmost.New(24), Next: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})}
	b.ReportAllocs()
	for b.Loop() {
		ctx, cancel := context.WithCancel(context.Background())
		h.ServeHTTP(w, req.WithContext(ctx))
		cancel()
	}
}
