//go:build linux || darwin

package folder

import (
	"os"

	"golang.org/x/sys/unix"
)

const markName = "user.atmost"

// setMark does nothing on a file system with no extended attributes.
func setMark(f *os.File, mark []byte) { _ = unix.Fsetxattr(int(f.Fd()), markName, mark, 0) }

func getMark(f *os.File) []byte {
	mark := make([]byte, 64)
	if n, err := unix.Fgetxattr(int(f.Fd()), markName, mark); err == nil {
		return mark[:n]
	}
	return nil
}
