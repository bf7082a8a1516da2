package main

import (
	"context"
	"io"
	"net/http"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/failsafe-go/failsafe-go/failsafehttp"

	"github.com/atmost/atmost/httplimit"
)

type client struct {
	name  string
	fetch func(ctx context.Context, urls []string) error
}

func clientsWith(atmost string) []client {
	return []client{
		{"`atmost fetch`", command("", atmost, "fetch")},
		{"`Transport`", library(func() http.RoundTripper { return &httplimit.Transport{} })},
		{"curl", command("url = ", "curl", "--parallel", "--fail", "--retry", "100", "--silent", "--config", "-")},
		{"failsafe-go", library(newFailsafe)},
	}
}

// command gives a program the URLs on standard input, each after a prefix.
func command(prefix, name string, args ...string) func(context.Context, []string) error {
	return func(ctx context.Context, urls []string) error {
		cmd := exec.CommandContext(ctx, name, args...)
		cmd.Stdin = strings.NewReader(prefix + strings.Join(urls, "\n"+prefix) + "\n")
		return cmd.Run()
	}
}

// library fetches through a transport from 128 goroutines.
func library(transport func() http.RoundTripper) func(context.Context, []string) error {
	return func(ctx context.Context, urls []string) error {
		client := &http.Client{Transport: transport()}
		defer client.CloseIdleConnections()
		queue := make(chan string, len(urls))
		for _, url := range urls {
			queue <- url
		}
		close(queue)
		var wg sync.WaitGroup
		for range 128 {
			wg.Go(func() {
				for url := range queue {
					req, _ := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
					resp, _ := client.Do(req)
					discard(resp)
				}
			})
		}
		wg.Wait()
		return nil
	}
}

func discard(resp *http.Response) {
	if resp != nil {
		_, _ = io.Copy(io.Discard, resp.Body)
		_ = resp.Body.Close()
	}
}

// newFailsafe is its HTTP retry policy, which heeds Retry-After, around its adaptive
// limiter with the same start and ceiling as atmost.
//
//nolint:bodyclose // these calls only name the type
func newFailsafe() http.RoundTripper {
	retry := failsafehttp.NewRetryPolicyBuilder().WithMaxRetries(100).WithBackoff(100*ms, 5*time.Second).
		OnRetryScheduled(func(e failsafe.ExecutionScheduledEvent[*http.Response]) { discard(e.LastResult()) }).Build()
	limiter := adaptivelimiter.NewBuilder[*http.Response]().WithLimits(1, 64, 6).
		WithQueueing(128, 128).WithMaxWaitTime(time.Hour).Build()
	return failsafehttp.NewRoundTripper(&http.Transport{MaxIdleConnsPerHost: 64}, retry, limiter)
}
