package fetch

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"os"
	"time"
)

func newTransport(s Settings, jobs int) (*http.Transport, error) {
	// net/http knows the other usual variables.
	if all := cmp.Or(os.Getenv("ALL_PROXY"), os.Getenv("all_proxy")); all != "" {
		for upper, lower := range map[string]string{"HTTP_PROXY": "http_proxy", "HTTPS_PROXY": "https_proxy"} {
			_ = os.Setenv(upper, cmp.Or(os.Getenv(upper), os.Getenv(lower), all))
		}
	}
	t := &http.Transport{
		Proxy: http.ProxyFromEnvironment,
		// A dial outlives the request that began it, so it needs limits of its own.
		DialContext:         (&net.Dialer{Timeout: 2 * s.Stall}).DialContext,
		TLSHandshakeTimeout: 2 * s.Stall,
		TLSClientConfig:     &tls.Config{ClientSessionCache: tls.NewLRUClientSessionCache(0)},
		ForceAttemptHTTP2:   true,
		HTTP2:               &http.HTTP2Config{SendPingTimeout: s.Stall / 2}, // or retries would reuse a dead connection

		MaxIdleConns:           max(2*min(jobs, 1<<20), 128),
		MaxIdleConnsPerHost:    jobs,
		IdleConnTimeout:        90 * time.Second,
		MaxResponseHeaderBytes: 1 << 20,

		// Some servers call a .gz file gzip-encoded, and it would be saved unpacked.
		DisableCompression: s.Dir != "",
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
