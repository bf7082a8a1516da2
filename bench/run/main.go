//go:build linux

// Run compares atmost run with xargs and GNU parallel, and measures --throttle-exit and memory.
//
//	go run ./run [small] [goal] [mixed] [large] [throttle] [memory]
//
// With no argument it prints every table. The memory table needs 5 GB in the temporary folder.
package main

import (
	"bufio"
	"cmp"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

var (
	atmost = flag.String("atmost", "", "the `binary` to measure, in place of building one")
	rounds = flag.Int("rounds", 5, "runs of each command, of which the median counts")
)

// A race gives the three tools the same jobs. A tool with no arguments sits it out.
type race struct {
	table, name             string
	items, jobs             int
	atmost, xargs, parallel []string
}

func plain(table string, items, jobs int, command string, withParallel bool) race {
	words := strings.Fields(command)
	r := race{table, "`" + command + "`", items, jobs, words, append([]string{"-I{}"}, words...), nil}
	if !strings.Contains(command, "{}") {
		r.xargs[0] = "-n1"
	}
	if withParallel {
		r.parallel = words
	}
	return r
}

var races = []race{
	plain("small", 1, 2, "true", true),
	plain("small", 10, 2, "true", true),
	plain("goal", 3000, 2, "true", true),
	plain("mixed", 3000, 16, "true", false),
	plain("large", 10_000, 2, "true", false),
	plain("mixed", 500, 2, "seq {} 20000", true),
	{"mixed", "a script", 500, 2, []string{"--shell", "echo {} | cat"}, []string{"-n1", "sh", "-c", `echo "$1" | cat`, "sh"}, []string{"echo {} | cat"}},
	{"mixed", "`sleep 0.5`", 500, 250, []string{"-n0", "sleep", "0.5"}, []string{"-I{}", "sleep", "0.5"}, nil},
}

func main() {
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func wanted(table string) bool { return flag.NArg() == 0 || slices.Contains(flag.Args(), table) }

func run() error {
	dir, err := os.MkdirTemp("", "atmost-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if *atmost == "" {
		*atmost = filepath.Join(dir, "atmost")
		build := exec.Command("go", "build", "-C", "..", "-o", *atmost, "./cmd/atmost")
		if out, err := build.CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, out)
		}
	}
	header := "| Job | Items | At once | atmost | xargs | GNU parallel |\n| --- | --: | --: | --: | --: | --: |\n"
	for _, r := range races {
		if wanted(r.table) {
			fmt.Print(header)
			header = ""
			if err := r.run(dir); err != nil {
				return err
			}
		}
	}
	if wanted("throttle") {
		if err := throttle(); err != nil {
			return err
		}
	}
	if wanted("memory") {
		return memory(dir)
	}
	return nil
}

func (r race) run(dir string) error {
	list, err := writeList(dir, r.items)
	if err != nil {
		return err
	}
	jobs := strconv.Itoa(r.jobs)
	commands := [][]string{
		append([]string{*atmost, "run", "-a", list, "-j", jobs}, r.atmost...),
		append([]string{"xargs", "-a", list, "-P", jobs}, r.xargs...),
	}
	if r.parallel != nil {
		commands = append(commands, append([]string{"parallel", "-a", list, "-j", jobs}, r.parallel...))
	}
	times := make([][]time.Duration, len(commands))
	for range *rounds { // in turn, so that a change in the machine's load falls on all
		for i, command := range commands {
			m, err := measure(command...)
			if err != nil {
				return err
			}
			times[i] = append(times[i], m.took)
		}
	}
	ours := median(times[0])
	cells := []string{format(ours), "", ""}
	for i := 1; i < len(times); i++ {
		cells[i] = fmt.Sprintf("%s (%.2fx)", format(median(times[i])), median(times[i]).Seconds()/ours.Seconds())
	}
	fmt.Printf("| %s | %d | %d | %s |\n", r.name, r.items, r.jobs, strings.Join(cells, " | "))
	return nil
}

func memory(dir string) error {
	fmt.Print("\n| Run | Items | Output | Peak memory |\n| --- | --: | --: | --: |\n")
	for _, c := range []struct {
		items int
		args  string
	}{
		{10_000, "--dry-run true"},
		{10_000_000, "--dry-run true"},
		{10_000, "-n 1000 true"},
		{10_000_000, "-n 1000 true"},
		{1, "-n 0 head -c 5MB /dev/zero"},
		{1, "-n 0 head -c 5GB /dev/zero"},
		{5000, "-k -n 0 head -c 1MB /dev/zero"},
	} {
		list, err := writeList(dir, c.items)
		if err != nil {
			return err
		}
		m, err := measure(append([]string{*atmost, "run", "-j", "2", "-a", list}, strings.Fields(c.args)...)...)
		if err != nil {
			return err
		}
		fmt.Printf("| `%s` | %d | %.0f MB | %.0f MB |\n", c.args, c.items, float64(m.output)/1e6, float64(m.peak)/1e6)
	}
	return nil
}

type measurement struct {
	took   time.Duration
	peak   int64 // resident bytes
	output counter
}

type counter int64

func (c *counter) Write(p []byte) (int, error) {
	*c += counter(len(p))
	return len(p), nil
}

// measure runs a command with a pipe for its output.
func measure(command ...string) (m measurement, err error) {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stdout, cmd.Stderr = &m.output, os.Stderr
	start := time.Now()
	if err := cmd.Run(); err != nil {
		return m, fmt.Errorf("%s: %w", command, err)
	}
	m.took, m.peak = time.Since(start), int64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)<<10 //nolint:unconvert // it is an int32 on some systems
	return m, nil
}

func writeList(dir string, items int) (string, error) {
	f, err := os.Create(filepath.Join(dir, "list"))
	if err != nil {
		return "", err
	}
	w := bufio.NewWriter(f)
	for i := range items {
		fmt.Fprintln(w, i+1)
	}
	return f.Name(), cmp.Or(w.Flush(), f.Close())
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}

func format(d time.Duration) string {
	if d < time.Second {
		return fmt.Sprintf("%.1f ms", d.Seconds()*1000)
	}
	return fmt.Sprintf("%.2f s", d.Seconds())
}
