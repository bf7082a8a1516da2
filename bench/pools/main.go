// Command pools times the limiter beside other Go pools, and prints Markdown tables.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"runtime"
	"runtime/pprof"
	"time"
)

var (
	rounds   = flag.Int("rounds", 5, "timings of each contestant; the median counts")
	duration = flag.Duration("time", 40*time.Millisecond, "length of one timing")
	pattern  = flag.String("run", "", "only rows whose \"section/row\" matches this regular expression")
	alone    = flag.Bool("alone", false, "time atmost without its peers")
	profile  = flag.String("cpuprofile", "", "write a CPU profile to this file")
	chart    = flag.String("chart", "", "draw the first table in this SVG file")

	selected *regexp.Regexp

	// ctx can be cancelled, so atmost has to watch it.
	ctx context.Context
)

func main() {
	flag.Parse()
	log.SetFlags(0)
	var err error
	selected, err = regexp.Compile(*pattern)
	check(err)
	var cancel context.CancelFunc
	ctx, cancel = context.WithCancel(context.Background())
	defer cancel()
	if *profile != "" {
		f, err := os.Create(*profile)
		check(err)
		check(pprof.StartCPUProfile(f))
		defer pprof.StopCPUProfile()
	}

	fmt.Printf("%s %s/%s, %d CPUs, medians of %d. Ratio: the fastest peer's time over atmost's.\n",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), *rounds)
	programs := table("programs", programRows())
	table("empty", plainRows(emptyTask, 1))
	table("calls", callRows())
	table("1us", plainRows(microsecondTask, 1))
	table("sleep", plainRows(sleepingTask, 10))
	table("features", featureRows())
	table("sizes", sizeRows())
	table("shapes", shapeRows())
	optionSizes()
	scaling()
	handOver()
	memory()
	if *chart != "" {
		check(os.WriteFile(*chart, draw(programs), 0o644))
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
