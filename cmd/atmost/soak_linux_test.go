package main

import (
	"bufio"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

var soakItems = flag.Int("soak", 600, "items for TestSoakFetch; the others get half")

// A fault is the fate of one item in a hundred.
type fault struct {
	item string // its line number takes the place of #, or else follows
	ok   bool
}

func TestSoakFetch(t *testing.T) {
	base := startSite(t).URL
	soakCommand(t, *soakItems, fault{base + "/fine?", true}, []fault{
		{base + "/flaky/1?", true},
		{base + "/refuse/1?wait=0.001&", true},
		{base + "/size/50000?", true},
		{base + "/redirect/302?to=/fine&", true},
		{base + "/status/404?", false},
		{base + "/cut?", false},
		{base + "/drop?", false},
		{"no URL ", false},
	}, "fetch", "--retries", "2")
}

func (f fault) at(line string) string {
	if strings.Contains(f.item, "#") {
		return strings.Replace(f.item, "#", line, 1)
	}
	return f.item + line
}

func TestSoakRows(t *testing.T) {
	row := func(kind, arg string) string { return fmt.Sprintf(`{"kind":%q,"arg":%q,"n":"#"}`, kind, arg) }
	soakCommand(t, *soakItems/2, fault{row("usage", "7"), true}, []fault{
		{row("flaky", "1"), true},
		{row("refuse", "1"), true},
		{row("json", "50000"), true},
		{row("status", "404"), false},
		{row("..", "1"), false},
		{`{"n":"#"}`, false},
	}, "fetch", "--url", startSite(t).URL+"/{kind}/{arg}?wait=0.001&{n}", "-X", "POST", "--idempotent",
		"--parse-json", "--record-header", "Date", "--budget", "100000000/s")
}

func TestSoakDownloads(t *testing.T) {
	base := startSite(t).URL
	file := func(path, name string) string { return fmt.Sprintf(`{"url":"%s%s","to":"%s#"}`, base, path, name) }
	soakCommand(t, *soakItems/2, fault{file("/fine", "a/"), true}, []fault{
		{file("/size/300000", "b/"), true},
		{file("/redirect/302?to=/fine", ""), true},
		{file("/status/404", ""), false},
		{file("/cut", ""), false},
		{file("/fine", "../"), false},
	}, "fetch", "-o", t.TempDir(), "--out", "{to}", "--retries", "1")
}

func TestSoakCheck(t *testing.T) {
	base := startSite(t).URL
	soakCommand(t, *soakItems/2, fault{base + "/fine?", true}, []fault{
		{base + "/endless?", true},
		{base + "/unfinished/200?", true},
		{base + "/status/404?", false},
	}, "fetch", "--check")
}

func TestSoakRun(t *testing.T) {
	t.Setenv("REFUSED", t.TempDir())
	soakCommand(t, *soakItems/2, fault{"fine", true}, []fault{
		{"loud", true}, {"fail", false}, {"die", false}, {"orphan", true}, {"refused", true},
	}, "run", "-j", "8", "--throttle-exit", "75", "--no-replay", "--retries", "1", "--shell", `case {} in
		loud*) head -c 2000000 /dev/zero ;;
		fail*) exit 3 ;;
		die*) kill -9 $$ ;;
		orphan*) sleep 0.05 & ;;
		refused*) rmdir "$REFUSED"/{} 2>/dev/null || { mkdir "$REFUSED"/{}; exit 75; } ;;
		esac`)
}

// A usage is what a process holds at one moment.
type usage struct{ residentKB, threads, descriptors int }

func usageOf(pid int) usage {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	field := func(name string) (n int) {
		if m := regexp.MustCompile(name + `:\s*(\d+)`).FindSubmatch(status); m != nil {
			n, _ = strconv.Atoi(string(m[1]))
		}
		return n
	}
	open, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
	return usage{field("RssAnon"), field("Threads"), len(open)}
}

func medianOf(samples []usage) usage {
	median := func(field func(usage) int) int {
		if len(samples) == 0 {
			return 0
		}
		slices.SortFunc(samples, func(a, b usage) int { return field(a) - field(b) })
		return field(samples[len(samples)/2])
	}
	return usage{
		median(func(u usage) int { return u.residentKB }),
		median(func(u usage) int { return u.threads }),
		median(func(u usage) int { return u.descriptors }),
	}
}

// soakCommand pipes n items through atmost. It checks that each gets one record
// with the right outcome and, in a long run, that the process does not grow.
func soakCommand(t *testing.T, n int, usual fault, faults []fault, command string, args ...string) {
	faultOf := func(line int) fault {
		if i := line % 100; i < len(faults) {
			return faults[i]
		}
		return usual
	}
	list, feed := io.Pipe()
	defer list.Close()
	go func() {
		defer feed.Close()
		w := bufio.NewWriter(feed)
		defer w.Flush()
		fmt.Fprintln(w, usual.at("first")) // so that no fault is taken for a title
		for line := 2; line <= n; line++ {
			fmt.Fprintln(w, faultOf(line).at(strconv.Itoa(line)))
		}
	}()

	results := filepath.Join(t.TempDir(), "results.jsonl")
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), "atmost", append([]string{command, "--results", results}, args...)...)
	cmd.Env, cmd.Stdin, cmd.Stderr = append(os.Environ(), fetchEnv...), list, &stderr
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	exited := make(chan struct{})
	go func() { _ = cmd.Wait(); close(exited) }() // its exit code is checked below
	var samples []usage
	for running, tick := true, time.Tick(50*time.Millisecond); running; {
		select {
		case <-exited:
			running = false
		case <-tick:
			samples = append(samples, usageOf(cmd.Process.Pid))
		}
	}
	if code := cmd.ProcessState.ExitCode(); code != 1 {
		t.Fatalf("exit code %d, want 1:\n%.2000s", code, &stderr)
	}

	f, err := os.Open(results)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	seen := map[int]bool{}
	for records := json.NewDecoder(f); records.More(); {
		var r struct {
			Line  int
			OK    bool
			Error string
		}
		if err := records.Decode(&r); err != nil || seen[r.Line] || r.OK != (r.Line == 1 || faultOf(r.Line).ok) {
			t.Fatalf("record %+v (%v) is repeated, or wrong for %q", r, err, faultOf(r.Line).item)
		}
		seen[r.Line] = true
	}
	if len(seen) != n {
		t.Errorf("%d records for %d items", len(seen), n)
	}

	// The first quarter fills the look-ahead, and the table of items seen, which
	// stays in memory up to about 150,000 of them.
	quarter := len(samples) / 4
	early, late := medianOf(samples[quarter:2*quarter]), medianOf(samples[3*quarter:])
	t.Logf("%d items; medians in the second quarter %+v, in the last %+v", n, early, late)
	if n >= 500_000 && (late.residentKB > early.residentKB*5/4 || late.threads > early.threads+8 || late.descriptors > early.descriptors+32) {
		t.Error("the process keeps growing")
	}
}
