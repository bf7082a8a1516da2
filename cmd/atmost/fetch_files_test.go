//go:build unix

package main

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestFetchGoesOnWithAFileAfterAKill(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		t.Run(signal.String(), func(t *testing.T) {
			r := newFetchRig(t)
			list, args := r.site.URL+"/file/900000/u?hold=400000&as=big.bin\n", []string{"-o", "out", "--out", "{name}"}
			cmd := r.start(r.command(list, args...))
			r.await("the first bytes", func() bool {
				parts, _ := filepath.Glob(filepath.Join(r.dir, "out", ".atmost-partial-*"))
				return len(parts) == 2 && len(r.read("out/"+filepath.Base(parts[0]))) == 400000
			})
			r.check(cmd.Process.Signal(signal))
			_ = cmd.Wait()

			r.exits(r.command(list, args...), 0, "(488 KiB at")
			if all, _ := os.ReadDir(filepath.Join(r.dir, "out")); len(all) != 1 || r.read("out/big.bin") != string(fileText(900000, 0)) || r.site.total() != 2 {
				t.Errorf("got %v after %d requests", all, r.site.total())
			}
		})
	}
}
