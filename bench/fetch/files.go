//go:build unix

package main

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
)

var (
	aria2 = flag.String("aria2", "aria2c", "the aria2 to compare with")
	files = flag.Int("files", 1_000_000, "the number of files in the resume section")
)

// downloads compares files that are named by their list. aria2 syncs each file to
// the disk and atmost does not, so set TMPDIR to a folder in memory.
func downloads(r *rig) {
	fmt.Print("\n| Files, 24 at once | Client | Files or MiB a second | CPU for each | Speed |\n| --- | --- | --: | --: | --: |\n")
	const few, many = 8, 20_000
	compare("20,000 of 2.4 KB", many, downloaders(r, "2k", many, false)...)
	compare("8 of 64 MiB", few*largeSize>>20, downloaders(r, "large", few, false)...)
	compare("8 of 64 MiB, SHA-256", few*largeSize>>20, downloaders(r, "large", few, true)...)
}

// downloaders fetch n copies of one of nginx's files.
func downloaders(r *rig, file string, n int, verify bool) []contender {
	content := must(os.ReadFile(r.path(file)))
	entry, args := "%s?%d\n out=f%[2]d\n", []string{"-j", atOnce, "-o", "out", "--out", "{name}"}
	if verify {
		sum := fmt.Sprintf("%x", sha256.Sum256(content))
		entry, args = entry+" checksum=sha-256="+sum+"\n", append(args, "--checksum", sum)
	}
	url := r.nginx + "/" + file
	theirs, ours := r.list(entry, url, n), r.list(`{"url": "%s?%d", "name": "f%[2]d"}`+"\n", url, n)
	checked := func(u usage) usage {
		defer os.RemoveAll(r.path("out"))
		saved := must(os.ReadDir(r.path("out")))
		if len(saved) != n || slices.ContainsFunc(saved, func(e os.DirEntry) bool { return must(e.Info()).Size() != int64(len(content)) }) {
			panic(fmt.Errorf("want %d files of %d bytes, and nothing else", n, len(content)))
		}
		return u
	}
	version := strings.Fields(string(must(exec.Command(*aria2, "--version").Output())))[2]
	return []contender{
		{"aria2 " + version, func() usage {
			return checked(r.run(*aria2, "--no-conf", "-q", "--file-allocation=none", "--auto-save-interval=0", "-j", atOnce, "-d", "out", "-i", theirs))
		}},
		{"`atmost fetch`", func() usage { return checked(r.fetch(n, append(args, ours)...)) }},
	}
}

// resume times a job whose files are all there, and so have to be checked.
func resume(r *rig) {
	defer os.RemoveAll(r.path("out"))
	defer os.Remove(r.path("results"))
	args := []string{"-j", atOnce, "-o", "out", "--results", "results", r.list("%s/empty?%d\n", r.nginx, *files)}
	fmt.Printf("\n| %d empty files, with `-o` and `--results` | Time | CPU | Memory |\n| --- | --: | --: | --: |\n", *files)
	row := func(name string, u usage) {
		fmt.Printf("| %s | %v | %v | %.0f MB |\n", name, u.wall.Round(100*time.Millisecond), u.cpu.Round(100*time.Millisecond), u.megabytes)
	}
	row("Fetching them", r.fetch(*files, args...))
	row("Resuming, with all done", r.fetch(0, args...))
}
