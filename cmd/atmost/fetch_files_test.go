//go:build unix

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestFetchGoesOnWithAFileAfterAKill(t *testing.T) {
	for _, c := range []struct {
		signal     syscall.Signal
		size, sent int
		rest       string
	}{{syscall.SIGKILL, 900000, 400000, "488 KiB"}, {syscall.SIGKILL, 900, 400, "500 B"}, {syscall.SIGTERM, 900000, 400000, "488 KiB"}} {
		t.Run(fmt.Sprint(c.signal, c.size), func(t *testing.T) {
			r := newFetchRig(t)
			list, args := fmt.Sprintf("%s/file/%d/u?hold=%d&as=big.bin\n", r.site.URL, c.size, c.sent), []string{"-o", "out", "--out", "{name}"}
			cmd := r.start(r.command(list, args...))
			r.await("the first bytes", func() bool {
				parts, _ := filepath.Glob(filepath.Join(r.dir, "out", ".atmost-partial-*"))
				return len(parts) == 2 && len(r.read("out/"+filepath.Base(parts[0]))) == c.sent && r.read("out/"+filepath.Base(parts[1])) != ""
			})
			r.check(cmd.Process.Signal(c.signal))
			_ = cmd.Wait()

			r.exits(r.command(list, args...), 0, "("+c.rest+" at")
			if all, _ := os.ReadDir(filepath.Join(r.dir, "out")); len(all) != 1 || r.read("out/big.bin") != string(fileText(c.size, 0)) || r.site.total() != 2 {
				t.Errorf("got %v after %d requests", all, r.site.total())
			}
		})
	}
}
