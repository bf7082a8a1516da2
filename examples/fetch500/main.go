// Fetch500 fetches 500 URLs, three ways, from a loopback API that refuses more
// than 8 requests at once.
//
// With -serve it only prints the URLs and serves them for ten minutes, as
// something to try the atmost command on.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/atmost/atmost"
)

const (
	pages       = 500
	serverLimit = 8
)

func main() {
	serve := flag.Bool("serve", false, "print the URLs, and serve them for ten minutes")
	flag.Parse()
	server := httptest.NewServer(api(10 * time.Millisecond))
	defer server.Close()
	if *serve {
		fmt.Println(strings.Join(urlsOf(server.URL), "\n"))
		time.Sleep(10 * time.Minute)
		return
	}
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: serverLimit}}
	compare(os.Stdout, client, server.URL)
}

// A fetcher returns a URL's HTTP status.
type fetcher func(ctx context.Context, url string) (int, error)

func withAtmost(ctx context.Context, urls []string, fetch fetcher) ([]int, error) {
	return atmost.Map(ctx, atmost.New(serverLimit), urls, fetch)
}

// inBatches leaves slots idle, because each batch waits for its slowest request.
func inBatches(ctx context.Context, urls []string, fetch fetcher) (statuses []int, err error) {
	for batch := range slices.Chunk(urls, serverLimit) {
		some, err := allAtOnce(ctx, batch, fetch)
		if err != nil {
			return nil, err
		}
		statuses = append(statuses, some...)
	}
	return statuses, nil
}

func allAtOnce(ctx context.Context, urls []string, fetch fetcher) ([]int, error) {
	statuses := make([]int, len(urls))
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var wg sync.WaitGroup
	for i, url := range urls {
		wg.Go(func() {
			var err error
			if statuses[i], err = fetch(ctx, url); err != nil {
				fail(err)
			}
		})
	}
	wg.Wait()
	return statuses, context.Cause(ctx)
}

func urlsOf(base string) []string {
	urls := make([]string, pages)
	for i := range urls {
		urls[i] = fmt.Sprintf("%s/?page=%d", base, i)
	}
	return urls
}

func compare(out io.Writer, client *http.Client, base string) {
	fetch := func(ctx context.Context, url string) (int, error) {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return 0, err
		}
		resp, err := client.Do(req)
		if err != nil {
			return 0, err
		}
		defer resp.Body.Close()
		_, err = io.Copy(io.Discard, resp.Body)
		return resp.StatusCode, err
	}

	for _, way := range []struct {
		name     string
		fetchAll func(context.Context, []string, fetcher) ([]int, error)
	}{{"all at once", allAtOnce}, {"batches of 8", inBatches}, {"atmost", withAtmost}} {
		start := time.Now()
		statuses, err := way.fetchAll(context.Background(), urlsOf(base), fetch)
		if err != nil {
			fmt.Fprintf(out, "%-12s  %v\n", way.name, err)
			continue
		}
		count := map[int]int{}
		for _, status := range statuses {
			count[status]++
		}
		fmt.Fprintf(out, "%-12s  %3d succeeded  %3d refused  %.2f s\n",
			way.name, count[http.StatusOK], count[http.StatusTooManyRequests], time.Since(start).Seconds())
	}
}

// api takes from 1 to 5 units of time over a page.
func api(unit time.Duration) http.HandlerFunc {
	var serving atomic.Int64
	return func(w http.ResponseWriter, r *http.Request) {
		defer serving.Add(-1)
		if serving.Add(1) > serverLimit {
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		page, _ := strconv.Atoi(r.FormValue("page"))
		time.Sleep(time.Duration(1+page*page%5) * unit)
	}
}
