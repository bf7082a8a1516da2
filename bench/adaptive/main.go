// Adaptive measures how well clients find a server's hidden limit, on loopback
// sockets, and prints a Markdown table. It needs curl and nginx.
//
// The rows of one client run side by side, since they mostly sleep.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"time"
)

const ms = time.Millisecond

var rows = []row{
	{name: "8 at once, `Retry-After: 1`", items: 500, latency: 100 * ms, atOnce: 8, retryAfter: true},
	{name: "2 at once, 503, `Retry-After: 1`", items: 500, latency: 50 * ms, atOnce: 2, status: 503, retryAfter: true},
	{name: "20 at once", items: 2000, latency: 100 * ms, atOnce: 20},
	{name: "50 at once, `Retry-After: 1`", items: 5000, latency: 100 * ms, atOnce: 50, retryAfter: true},
	{name: "20/s, bucket of 20", items: 500, latency: 20 * ms, rate: 20, burst: 20},
	{name: "100/s, bucket of 50, `Retry-After: 1`", items: 1500, latency: 50 * ms, rate: 100, burst: 50, retryAfter: true, plotted: true},
	{name: "100/s, bucket of 10, `Retry-After: 1`", items: 1500, latency: 20 * ms, rate: 100, burst: 10, retryAfter: true},
	{name: "50/s, fixed window", items: 750, latency: 100 * ms, rate: 50},
	{name: "500/s, fixed window, `Retry-After: 1`", items: 7500, latency: 20 * ms, rate: 500, retryAfter: true},
	{name: "100/s, announced", items: 1500, latency: 50 * ms, rate: 100, retryAfter: true, announces: true},
	{name: "16, 8, 16 at once, `Retry-After: 1`", items: 4000, latency: 100 * ms, atOnce: 16, retryAfter: true, halves: true, plotted: true},
	{name: "100, 50, 100/s, bucket of 50", items: 2500, latency: 50 * ms, rate: 100, burst: 50, halves: true},
	{name: "nginx `limit_conn 10`", items: 1000, latency: 100 * ms, atOnce: 10, nginx: "limit_conn conn 10;"},
	{name: "nginx `limit_req` 100/s, `burst=20 nodelay`", items: 1500, latency: 20 * ms, rate: 100, nginx: "limit_req zone=req burst=20 nodelay;"},
	{name: "nginx `limit_req` 50/s, no burst", items: 750, latency: 20 * ms, rate: 50, nginx: "limit_req zone=req;"},
}

// patience is how many times the ideal a client gets before it is stopped.
const patience = 4

type result struct {
	*server
	took    time.Duration
	refused int
}

func main() {
	only := flag.String("rows", "", "run the rows that match this `regexp`")
	which := flag.String("clients", "", "run the clients that match this `regexp`")
	plotFile := flag.String("plot", "", "write the first client's plot to this SVG `file`")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, *only, *which, *plotFile)
	if stop(); err != nil {
		log.Fatal(err)
	}
}

func matching[T any](all []T, pattern string, name func(T) string) ([]T, error) {
	re, err := regexp.Compile(pattern)
	if err != nil {
		return nil, err
	}
	var found []T
	for _, v := range all {
		if re.MatchString(name(v)) {
			found = append(found, v)
		}
	}
	if found == nil {
		return nil, fmt.Errorf("nothing matches %q", pattern)
	}
	return found, nil
}

func run(ctx context.Context, only, which, plotFile string) error {
	dir, err := os.MkdirTemp("", "atmost-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	binary := filepath.Join(dir, "atmost")
	rows, rowsErr := matching(rows, only, func(r row) string { return r.name })
	clients, clientsErr := matching(clientsWith(binary), which, func(c client) string { return c.name })
	if err := errors.Join(rowsErr, clientsErr); err != nil {
		return err
	}
	if out, err := exec.CommandContext(ctx, "go", "build", "-C", "..", "-o", binary, "./cmd/atmost").CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}

	results := make([][]result, len(clients))
	for i, c := range clients {
		log.Println("running", c.name)
		results[i] = make([]result, len(rows))
		errs := make([]error, len(rows))
		var wg sync.WaitGroup
		for j, r := range rows {
			wg.Go(func() { results[i][j], errs[j] = measure(ctx, dir, c, r) })
		}
		wg.Wait()
		if err := errors.Join(append(errs, ctx.Err())...); err != nil {
			return err
		}
	}

	fmt.Print("| Hidden limit | Items | Ideal |")
	for _, c := range clients {
		fmt.Printf(" %s |", c.name)
	}
	fmt.Printf("\n| --- | --: | --: |%s\n", strings.Repeat(" --: |", len(clients)))
	for j, r := range rows {
		fmt.Printf("| %s | %d | %.4g s |", r.name, r.items, r.ideal().Seconds())
		for i := range clients {
			fmt.Printf(" %v |", results[i][j])
		}
		fmt.Println()
	}
	if plotFile == "" {
		return nil
	}
	return os.WriteFile(plotFile, plot(results[0]), 0o644)
}

func measure(ctx context.Context, dir string, c client, r row) (result, error) {
	s := serve(r)
	defer s.Close()
	base, refusals := s.URL, func() (int, error) { return len(s.refusals), nil }
	if r.nginx != "" {
		n, err := startNginx(dir, r, s.URL)
		if err != nil {
			return result{}, err
		}
		defer n.stop()
		base, refusals = n.url, n.refusals
	}
	urls := make([]string, r.items)
	for i := range urls {
		urls[i] = fmt.Sprintf("%s/item/%d", base, i)
	}

	ctx, cancel := context.WithTimeout(ctx, patience*r.ideal())
	defer cancel()
	began := time.Now()
	err := c.fetch(ctx, urls)
	took := time.Since(began)
	// A client that fails or is stopped shows as items that were not served.
	if _, failed := errors.AsType[*exec.ExitError](err); err != nil && !failed {
		return result{}, fmt.Errorf("%s: %w", c.name, err)
	}
	s.Close()
	refused, err := refusals()
	return result{s, took, refused}, err
}

// String gives the time over the ideal, and the refusals for each hundred items.
func (r result) String() string {
	refusals := 100 * float64(r.refused) / float64(r.items)
	text := fmt.Sprintf("%.2fx, %.1f%%", r.took.Seconds()/r.ideal().Seconds(), refusals)
	if refusals >= 10 {
		text = fmt.Sprintf("%.2fx, %.0f%%", r.took.Seconds()/r.ideal().Seconds(), refusals)
	}
	if len(r.served) < r.items {
		text += fmt.Sprintf(", got %d%%", 100*len(r.served)/r.items)
	}
	return text
}
