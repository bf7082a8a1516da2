//go:build linux || darwin || freebsd

package folder

import "golang.org/x/sys/unix"

func diskOf(dir string) (disk, bool) {
	var s unix.Statfs_t
	err := unix.Statfs(dir, &s)
	block := int64(s.Bsize) //nolint:unconvert // the type differs between systems
	return disk{int64(s.Bavail) * block, int64(s.Blocks) * block}, err == nil && s.Blocks > 0
}
