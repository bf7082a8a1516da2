//go:build unix

// Command fetch measures "atmost fetch" against nginx on loopback, and prints
// Markdown tables. It needs nginx and curl. Name sections to run only those:
//
//	go run ./fetch [-urls N] [speed] [sizes] [limit] [body] [memory]
package main

import (
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"sync/atomic"
	"time"
)

var (
	urls   = flag.Int("urls", 5_000_000, "the length of the list in the memory section")
	rounds = flag.Int("rounds", 5, "the runs of which each median is taken")
)

func main() {
	flag.Parse()
	r, err := newRig()
	for _, section := range []struct {
		name string
		run  func(*rig)
	}{{"speed", speed}, {"sizes", sizes}, {"limit", limit}, {"body", body}, {"memory", memory}} {
		if err == nil && (flag.NArg() == 0 || slices.Contains(flag.Args(), section.name)) {
			err = r.try(section.run)
		}
	}
	if r.close(); err != nil {
		log.Fatal(err)
	}
}

// speed runs the contenders in turn, so that they share the machine's moods.
func speed(r *rig) {
	const n = 50_000
	list := r.list("%s/2k?%d\n", r.nginx, n)
	config := r.list("url = %s/2k?%d\n", r.nginx, n)
	contenders := []struct {
		name string
		run  func() usage
	}{
		{"`curl --parallel`, bodies only", func() usage {
			u := r.run("curl", "-q", "--no-progress-meter", "--fail", "--parallel", "--parallel-max", "32", "--config", config)
			if size := must(os.Stat(r.path("stdout"))).Size(); size != n*bodySize {
				panic(fmt.Errorf("curl wrote %d bytes", size))
			}
			return u
		}},
		{"`atmost fetch`", func() usage { return r.fetch(n, "-j", "32", list) }},
		{"with `-k`", func() usage { return r.fetch(n, "-j", "32", "-k", list) }},
		{"with `--results`", func() usage {
			defer os.Remove(r.path("results"))
			return r.fetch(n, "-j", "32", "--results", "results", list)
		}},
	}
	times := make([][]time.Duration, len(contenders))
	for range *rounds {
		for i, c := range contenders {
			times[i] = append(times[i], c.run().wall)
		}
	}
	fmt.Print("\n| 50,000 responses of 2 KB, 32 at once | A second | Against curl |\n| --- | --- | --- |\n")
	for i, c := range contenders {
		took := median(times[i]).Seconds()
		fmt.Printf("| %s | %.0f | %.2fx |\n", c.name, n/took, median(times[0]).Seconds()/took)
	}
}

func sizes(r *rig) {
	fmt.Print("\n| URLs, with no flags | Time | Memory |\n| --- | --- | --- |\n")
	r.discard = true
	for _, size := range []struct{ n, runs int }{{0, 21}, {10, 21}, {10_000, *rounds}, {1_000_000, 1}} {
		list := r.list("%s/2k?%d\n", r.nginx, size.n)
		var times []time.Duration
		var peak float64
		for range size.runs {
			u := r.fetch(size.n, list)
			times, peak = append(times, u.wall), max(peak, u.megabytes)
		}
		fmt.Printf("| %d | %v | %.0f MB |\n", size.n, median(times).Round(100*time.Microsecond), peak)
	}
}

// limit tells atmost the limit of a server whose answers take 10 to 90 ms.
func limit(r *rig) {
	const n, most = 500, 8
	var busy, served, refused, service atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		defer busy.Add(-1)
		if busy.Add(1) > most {
			refused.Add(1)
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		start := time.Now()
		time.Sleep(time.Duration(10+served.Add(1)*37%81) * time.Millisecond)
		_, _ = io.WriteString(w, "ok")
		service.Add(int64(time.Since(start)))
	}))
	defer server.Close()
	took := r.fetch(n, "-j", fmt.Sprint(most), r.list("%s/%d\n", server.URL, n)).wall.Seconds()
	fmt.Print("\n| Told the limit | Time | Over service time / 8 | Refusals |\n| --- | --- | --- | --- |\n")
	fmt.Printf("| 500 URLs, `-j 8` | %.2f s | %.3fx | %d |\n", took, took*most/time.Duration(service.Load()).Seconds(), refused.Load())
}

func body(r *rig) {
	defer os.RemoveAll(r.path("out"))
	u := r.fetch(1, "-o", "out", r.list("%s/5g?%d\n", r.nginx, 1))
	fmt.Printf("\nOne body of 5 GB, with `-o`: %.1f s and %.0f MB.\n", u.wall.Seconds(), u.megabytes)
}

func memory(r *rig) {
	fmt.Print("\n| Job, at `-j 32` | Time | Memory |\n| --- | --- | --- |\n")
	row := func(name string, n int, args ...string) usage {
		u := r.fetch(n, append(args, "-j", "32")...)
		fmt.Printf("| %s | %.1f s | %.0f MB |\n", name, u.wall.Seconds(), u.megabytes)
		return u
	}
	list := r.list("%s/empty?%d\n", r.nginx, *urls)
	row(fmt.Sprintf("%d URLs, with `--results`", *urls), *urls, "--results", "results", list)
	resumed := row("The same again, with all done", 0, "--results", "results", list)
	idle := r.fetch(0, os.DevNull)
	fmt.Printf("\nResuming adds %.0f bytes per finished item.\n", (resumed.megabytes-idle.megabytes)*1e6/float64(*urls))
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}
