//go:build !linux && !darwin && !freebsd && !windows

package folder

func diskOf(string) (disk, bool) { return disk{}, false }
