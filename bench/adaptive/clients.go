package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/failsafe-go/failsafe-go/failsafehttp"
	"github.com/redis/go-redis/v9"

	"github.com/atmost/atmost"
	"github.com/atmost/atmost/httplimit"
	"github.com/atmost/atmost/redislimit"
)

// A client returns an error only if it cannot run. Failed items show as missing receipts.
type client struct {
	name   string
	shares bool // it can share a limit
	fetch  func(context.Context, job) error
}

// A job is one process's part of a row.
type job struct {
	urls  []string
	redis string            // the address of the shared limit, if any
	heard func(line string) // is given the bodies and the errors
}

func clientsWith(binary string) []client {
	return []client{
		{"`atmost fetch`", true, func(ctx context.Context, j job) error {
			if j.redis != "" {
				return j.command(ctx, "", binary, "fetch", "--shared", j.redis, "--name", "bench")
			}
			return j.command(ctx, "", binary, "fetch")
		}},
		{"`Transport`", true, func(ctx context.Context, j job) error {
			t := &httplimit.Transport{}
			if j.redis != "" {
				store := redis.NewClient(&redis.Options{Addr: j.redis})
				defer store.Close()
				t.Limiter = atmost.New(1024, atmost.PerKey(hostCeiling), atmost.Adaptive(), atmost.Shared(redislimit.New(store, "bench")))
				defer func() { _ = t.Limiter.Wait(ctx) }()
			}
			return j.library(ctx, t)
		}},
		{"curl", false, func(ctx context.Context, j job) error {
			return j.command(ctx, "url = ", "curl", "--parallel", "--fail", "--location", "--retry", "100", "--retry-connrefused",
				"--silent", "--no-buffer", "--noproxy", "*", "--config", "-")
		}},
		{"failsafe-go", false, func(ctx context.Context, j job) error { return j.library(ctx, newFailsafe()) }},
	}
}

// command gives a program the URLs on standard input, each after a prefix.
func (j job) command(ctx context.Context, prefix, name string, args ...string) error {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Env = append(os.Environ(), "ATMOST_SHARED=")
	cmd.Stdin = strings.NewReader(prefix + strings.Join(j.urls, "\n"+prefix) + "\n")
	cmd.Stdout, cmd.Stderr = &lineWriter{heard: j.heard}, &lineWriter{heard: j.heard}
	err := cmd.Run()
	if _, ran := errors.AsType[*exec.ExitError](err); ran || ctx.Err() != nil {
		return nil
	}
	return err
}

type lineWriter struct {
	heard   func(line string)
	partial string
}

func (w *lineWriter) Write(p []byte) (int, error) {
	lines := strings.Split(w.partial+string(p), "\n")
	w.partial = lines[len(lines)-1]
	for _, line := range lines[:len(lines)-1] {
		w.heard(line)
	}
	return len(p), nil
}

// library fetches each URL from a goroutine of its own.
func (j job) library(run context.Context, transport http.RoundTripper) error {
	// The row's cut-off is no deadline of the program's, which would replace Transport's defaults.
	ctx, cancel := context.WithCancel(context.WithoutCancel(run))
	defer cancel()
	defer context.AfterFunc(run, cancel)()
	client := &http.Client{Transport: transport}
	defer client.CloseIdleConnections()
	var wg sync.WaitGroup
	defer wg.Wait()
	for _, url := range j.urls {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return err
		}
		started := make(chan struct{})
		wg.Go(func() {
			close(started)
			if resp, err := client.Do(req); err == nil {
				defer resp.Body.Close()
				body, _ := io.ReadAll(resp.Body)
				j.heard(fmt.Sprintf("%s: %q", url, body))
			} else if ctx.Err() == nil {
				j.heard(err.Error())
			}
		})
		<-started // so that the queue has about the order of the list
		runtime.Gosched()
	}
	return nil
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
		WithQueueing(10000, 10000).WithMaxWaitTime(time.Hour).Build()
	return failsafehttp.NewRoundTripper(&http.Transport{MaxIdleConnsPerHost: 64}, retry, limiter)
}
