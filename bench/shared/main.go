//go:build unix

// Command shared times the shared limit beside a plain Lua semaphore and
// Bottleneck, with real processes on a server of its own, and prints a Markdown
// table. Run it from bench/. Bottleneck is left out unless it has been installed
// with "npm install --prefix shared --no-package-lock".
package main

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"time"

	"github.com/atmost/atmost/internal/redistest"
)

const ours, semaphore, bottleneck = "atmost", "Lua semaphore", "Bottleneck"

var (
	rounds   = flag.Int("rounds", 3, "timings of each contestant; the median counts")
	duration = flag.Duration("time", 2*time.Second, "length of one timing")
	pattern  = flag.String("run", "", "only rows whose \"load/contestant\" matches this regular expression")
	worker   = flag.String("worker", "", "follow this plan, as one of the processes")
)

// A load is a group of rows.
type load struct {
	name      string
	processes int
	plan
	contestants []string
}

var loads = []load{
	{"1 process, limit 16, empty tasks", 1, plan{Limit: 16, Callers: 16}, []string{ours, semaphore, bottleneck}},
	{"8 processes, limit 16, empty tasks", 8, plan{Limit: 16, Callers: 16}, []string{ours, semaphore}},
	{"8 processes, limit 16, 40 ms tasks", 8, plan{Limit: 16, Callers: 16, Length: 40 * time.Millisecond}, []string{ours, semaphore, bottleneck}},
	{"1 process, limit 1, empty tasks", 1, plan{Limit: 1, Callers: 1}, []string{ours, semaphore}},
	{"1,000 limiters in 4 processes, limit 100, 40 ms tasks", 4, plan{Limit: 100, Limiters: 250, Callers: 4, Length: 40 * time.Millisecond}, []string{ours}},
	{"8 processes, limit 100, 40 ms tasks, 1,000 keys", 8, plan{Limit: 100, Callers: 100, Length: 40 * time.Millisecond, Keys: 1000}, []string{ours}},
}

func main() {
	flag.Parse()
	log.SetFlags(0)
	if *worker != "" {
		work(*worker)
		return
	}
	check(compare())
}

func compare() error {
	selected, err := regexp.Compile(*pattern)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "atmost-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	server, err := redistest.Launch(dir)
	if err != nil {
		return err
	}
	defer server.Close()

	_, noBottleneck := os.Stat("shared/node_modules/bottleneck")
	if noBottleneck != nil {
		log.Println("To include Bottleneck, run: npm install --prefix shared --no-package-lock")
	}
	version := "Redis " + server.Info("server", "redis_version")
	if valkey := server.Info("server", "valkey_version"); valkey != "" {
		version = "Valkey " + valkey
	}
	fmt.Printf("%s, %s %s/%s, %d CPUs, medians of %d.\n\n", version, runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), *rounds)
	fmt.Println("| Load | Limiter | Tasks a second | Slots busy | Round trips a task | Server CPU a task | Client CPU a task | Least served process |")
	fmt.Println("| --- | --- | ---: | ---: | ---: | ---: | ---: | ---: |")
	for _, l := range loads {
		l.Addr = server.Addr
		l.contestants = slices.DeleteFunc(l.contestants, func(name string) bool {
			return !selected.MatchString(l.name+"/"+name) || name == bottleneck && noBottleneck != nil
		})
		results := map[string][]result{}
		for range *rounds { // interleaved, so that noise hits all alike
			for _, l.Contestant = range l.contestants {
				r, err := l.measure(server)
				if err != nil {
					return fmt.Errorf("%s, %s: %w", l.name, l.Contestant, err)
				}
				results[l.Contestant] = append(results[l.Contestant], r)
			}
		}
		for _, name := range l.contestants {
			l.print(name, results[name])
		}
	}
	return nil
}

// A result is one timing.
type result struct {
	rate                  float64 // tasks a second
	busy                  float64 // the share of slot time spent inside tasks
	trips, cpu, clientCPU float64 // a task
	least                 float64 // tasks of the least served process, over an equal share
}

func (l load) print(name string, results []result) {
	slices.SortFunc(results, func(a, b result) int { return cmp.Compare(a.rate, b.rate) })
	r, busy, least := results[len(results)/2], "", ""
	if l.Length > 0 {
		busy = fmt.Sprintf("%.1f%%", 100*r.busy)
	}
	if l.processes > 1 {
		least = fmt.Sprintf("%.0f%%", 100*r.least)
	}
	fmt.Printf("| %s | %s | %.0f | %s | %.2f | %.0f µs | %.0f µs | %s |\n", l.name, name, r.rate, busy, r.trips, 1e6*r.cpu, 1e6*r.clientCPU, least)
}

type process struct {
	in  io.WriteCloser
	out io.Reader
}

// A reading is the counters of the processes and the server at one moment.
type reading struct {
	at                          time.Time
	tasks                       []float64
	busy, trips, cpu, clientCPU float64
}

func (l load) measure(server *redistest.Server) (result, error) {
	text, err := json.Marshal(l.plan)
	if err = cmp.Or(err, server.Client.FlushAll(ctx).Err()); err != nil {
		return result{}, err
	}
	var processes []process
	for range l.processes {
		cmd := exec.Command(os.Args[0], "-worker", string(text))
		if l.Contestant == bottleneck {
			cmd = exec.Command("node", "shared/bottleneck.js", string(text))
		}
		cmd.Stderr = os.Stderr
		in, inErr := cmd.StdinPipe()
		out, outErr := cmd.StdoutPipe()
		if err := cmp.Or(inErr, outErr, cmd.Start()); err != nil {
			return result{}, err
		}
		defer cmd.Wait() //nolint:errcheck // a failure shows in read
		processes = append(processes, process{in, out})
	}
	defer func() {
		for _, p := range processes {
			p.in.Close()
		}
	}()

	var readings [3]reading // once all are up, once they are warm, and at the end
	for i, wait := range []time.Duration{0, *duration / 3, *duration} {
		time.Sleep(wait)
		if readings[i], err = read(server, processes); err != nil {
			return result{}, err
		}
	}
	from, to := readings[1], readings[2]
	total, seconds := 0.0, to.at.Sub(from.at).Seconds()
	for i := range to.tasks {
		to.tasks[i] -= from.tasks[i]
		total += to.tasks[i]
	}
	return result{
		rate:      total / seconds,
		busy:      (to.busy - from.busy) / 1e9 / seconds / float64(l.Limit),
		trips:     (to.trips - from.trips) / total,
		cpu:       (to.cpu - from.cpu) / total,
		clientCPU: (to.clientCPU - from.clientCPU) / 1e6 / total,
		least:     slices.Min(to.tasks) * float64(l.processes) / total,
	}, nil
}

func read(server *redistest.Server, processes []process) (reading, error) {
	r := reading{at: time.Now()}
	for _, p := range processes {
		fmt.Fprintln(p.in)
	}
	r.trips = float64(server.Scripts())
	for _, name := range []string{"used_cpu_user", "used_cpu_sys"} {
		seconds, err := strconv.ParseFloat(server.Info("cpu", name), 64)
		if err != nil {
			return r, err
		}
		r.cpu += seconds
	}
	for _, p := range processes {
		var tasks, busy, cpu float64
		if _, err := fmt.Fscanln(p.out, &tasks, &busy, &cpu); err != nil {
			return r, err
		}
		r.tasks, r.busy, r.clientCPU = append(r.tasks, tasks), r.busy+busy, r.clientCPU+cpu
	}
	return r, nil
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
