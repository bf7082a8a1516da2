package fetch

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/atmost/atmost/cmd/atmost/internal/fetch/direct"
	"github.com/atmost/atmost/cmd/atmost/internal/pipeline"
	"github.com/atmost/atmost/httplimit"
)

// A transport sends what it can directly, and the rest with an http.Transport. It
// replaces that every so many dials, because it keeps a kilobyte for good for each
// host that never left it an idle connection.
type transport struct {
	direct            *direct.Transport
	current, previous atomic.Pointer[httplimit.Sender]
	dials             atomic.Int64
	backlog           backlog
}

// closeIdle also ends the dials whose requests have gone.
func (t *transport) closeIdle() {
	t.direct.CloseIdleConnections()
	t.current.Load().CloseIdleConnections()
	if previous := t.previous.Load(); previous != nil {
		previous.CloseIdleConnections()
	}
}

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if t.direct.Takes(req) {
		return t.direct.RoundTrip(req)
	}
	used := t.current.Load()
	resp, err := used.RoundTrip(req)
	if used != t.current.Load() {
		// Each use, even a resend of its own, makes it keep connections again.
		used.CloseIdleConnections()
	}
	return resp, err
}

func newTransport(s Settings, common pipeline.Settings) (*transport, error) {
	overall := max(common.Jobs, common.Overall)
	model, err := configure(s, common.Jobs, overall)
	if err != nil {
		return nil, err
	}
	if !strings.Contains(os.Getenv("GODEBUG"), "http2debug") {
		log.SetOutput(io.Discard) // net/http notes a server's oddities there, over the progress line
	}
	t := &transport{backlog: make(backlog, storingAtOnce)}
	// A dial outlives the request that began it, so it needs limits of its own.
	wait := cmp.Or(s.Stall, common.Timeout)
	model.TLSHandshakeTimeout = max(wait, 2*wait) // the double may overflow
	d := &dialer{timeout: model.TLSHandshakeTimeout, closeIdle: t.closeIdle, free: s.sockets(overall)}
	model.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := d.dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return yieldingConn{conn, t.backlog}, nil
	}
	t.direct = direct.New(model)
	dial := model.DialContext
	model.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		if t.dials.Add(1)%max(2048, 8*int64(overall)) == 0 {
			replaced := t.current.Swap(httplimit.NewSender(model.Clone()))
			t.previous.Store(replaced)
			defer replaced.CloseIdleConnections()
		}
		return dial(ctx, network, address)
	}
	t.current.Store(httplimit.NewSender(model.Clone()))
	return t, nil
}

// allowLegacy lets c speak to old servers. Their certificates are still verified.
func allowLegacy(c *tls.Config) {
	c.MinVersion, c.Renegotiation = tls.VersionTLS10, tls.RenegotiateFreelyAsClient
	// Post-quantum keys make the first message larger than some can take.
	c.CurvePreferences = []tls.CurveID{tls.X25519, tls.CurveP256, tls.CurveP384, tls.CurveP521}
	for _, suite := range append(tls.CipherSuites(), tls.InsecureCipherSuites()...) {
		if !strings.Contains(suite.Name, "RC4") {
			c.CipherSuites = append(c.CipherSuites, suite.ID)
		}
	}
}

func configure(s Settings, perHost, overall int) (*http.Transport, error) {
	// net/http knows the other usual variables.
	if all := cmp.Or(os.Getenv("ALL_PROXY"), os.Getenv("all_proxy")); all != "" {
		for upper, lower := range map[string]string{"HTTP_PROXY": "http_proxy", "HTTPS_PROXY": "https_proxy"} {
			_ = os.Setenv(upper, cmp.Or(os.Getenv(upper), os.Getenv(lower), all))
		}
	}
	t := &http.Transport{
		Proxy:             http.ProxyFromEnvironment,
		TLSClientConfig:   &tls.Config{ClientSessionCache: tls.NewLRUClientSessionCache(0)},
		ForceAttemptHTTP2: true,
		HTTP2:             &http.HTTP2Config{SendPingTimeout: cmp.Or(s.Stall, DefaultStall) / 2}, // or retries would reuse a dead connection

		MaxIdleConns:           max(2*min(perHost, 1<<20), overall, 128),
		MaxIdleConnsPerHost:    perHost,
		IdleConnTimeout:        90 * time.Second,
		MaxResponseHeaderBytes: 300 << 10, // as in curl

		// Some servers call a .gz file gzip-encoded, and it would be saved unpacked.
		DisableCompression: s.Dir != "",
	}
	if s.LegacyTLS {
		allowLegacy(t.TLSClientConfig)
	}
	if s.CACert == "" {
		return t, nil
	}
	pem, err := os.ReadFile(s.CACert)
	if err != nil {
		return nil, fmt.Errorf("--cacert: %w", err)
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	if !roots.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("--cacert: %s holds no certificate in PEM form", s.CACert)
	}
	t.TLSClientConfig.RootCAs = roots
	return t, nil
}
