//go:build unix

// Command fetch measures "atmost fetch" against nginx on loopback, and prints
// Markdown tables. It needs nginx, curl and aria2. Name sections to run only those:
//
//	go run ./fetch [-curl PATH] [-aria2 PATH] [-urls N] [-files N] [speed] [options] [large] [downloads] [resume] [sizes] [limit] [body] [memory]
package main

import (
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

var (
	urls   = flag.Int("urls", 5_000_000, "the length of the list in the memory section")
	curl   = flag.String("curl", "curl", "the curl to compare with")
	rounds = flag.Int("rounds", 5, "the runs of which each median is taken")
)

func main() {
	flag.Parse()
	r, err := newRig()
	for _, section := range []struct {
		name string
		run  func(*rig)
	}{{"speed", speed}, {"options", options}, {"large", large}, {"downloads", downloads}, {"resume", resume}, {"sizes", sizes}, {"limit", limit}, {"body", body}, {"memory", memory}} {
		if err == nil && (flag.NArg() == 0 || slices.Contains(flag.Args(), section.name)) {
			err = r.try(section.run)
		}
	}
	if r.close(); err != nil {
		log.Fatal(err)
	}
}

const (
	small  = 50_000 // responses in a run
	atOnce = "24"
)

type contender struct {
	name string
	run  func() usage
}

// compare runs the contenders in turn, so that they share the machine's moods, and
// prints a row for each. n is the size of a run, and the first is the measure of all.
func compare(label string, n float64, contenders ...contender) {
	walls, cpus := make([][]time.Duration, len(contenders)), make([][]time.Duration, len(contenders))
	for range *rounds {
		for i, c := range contenders {
			u := c.run()
			walls[i], cpus[i] = append(walls[i], u.wall), append(cpus[i], u.cpu)
		}
	}
	for i, c := range contenders {
		took := median(walls[i]).Seconds()
		fmt.Printf("| %s | %s | %.0f | %.1f µs | %.2fx |\n", label, c.name, n/took, median(cpus[i]).Seconds()*1e6/n, median(walls[0]).Seconds()/took)
	}
}

// curlOf fetches n bodies of size bytes from url to standard output.
func curlOf(r *rig, url string, n, size int, args ...string) contender {
	version := strings.Fields(string(must(exec.Command(*curl, "--version").Output())))[1]
	args = append([]string{"-q", "--no-progress-meter", "--fail", "--parallel", "--parallel-max", atOnce, "--config", r.list("url = %s?%d\n", url, n)}, args...)
	return contender{"curl " + version + " `--parallel`, bodies only", func() usage {
		u := r.run(*curl, args...)
		if wrote := must(os.Stat(r.path("stdout"))).Size(); wrote != int64(n)*int64(size) {
			panic(fmt.Errorf("curl wrote %d bytes", wrote))
		}
		return u
	}}
}

func fetchOf(r *rig, url string, n int, args ...string) contender {
	list := r.list("%s?%d\n", url, n)
	return contender{"`atmost fetch`", func() usage {
		defer os.Remove(r.path("results"))
		defer os.RemoveAll(r.path("out"))
		return r.fetch(n, slices.Concat(args, []string{"-j", atOnce, list})...)
	}}
}

const smallHeading = "\n| 50,000 of 2.4 KB, 24 at once | Client | A second | CPU for each | Speed |\n| --- | --- | --: | --: | --: |\n"

func speed(r *rig) {
	fmt.Print(smallHeading)
	compare("HTTP/1.1", small, curlOf(r, r.nginx+"/2k", small, bodySize), fetchOf(r, r.nginx+"/2k", small))
	url := r.secure + "/2k"
	compare("HTTP/2, TLS", small, curlOf(r, url, small, bodySize, "--http2", "--cacert", "cert.pem"), fetchOf(r, url, small, "--cacert", "cert.pem"))
}

func options(r *rig) {
	fmt.Print(smallHeading)
	url := r.nginx + "/2k"
	compare("HTTP/1.1", small, fetchOf(r, url, small),
		contender{"with `-k`", fetchOf(r, url, small, "-k").run},
		contender{"with `--results`", fetchOf(r, url, small, "--results", "results").run})
}

func large(r *rig) {
	const n = 24
	fmt.Print("\n| 24 of 64 MiB, to disk | Client | MiB a second | CPU for each MiB | Speed |\n| --- | --- | --: | --: | --: |\n")
	url := r.secure + "/large"
	compare("HTTP/2, TLS", n*largeSize>>20, curlOf(r, url, n, largeSize, "--http2", "--cacert", "cert.pem"), fetchOf(r, url, n, "--cacert", "cert.pem", "-o", "out"))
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
