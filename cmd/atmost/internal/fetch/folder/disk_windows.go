package folder

import "golang.org/x/sys/windows"

func diskOf(dir string) (disk, bool) {
	var free, total uint64
	name, err := windows.UTF16PtrFromString(dir)
	if err == nil {
		err = windows.GetDiskFreeSpaceEx(name, &free, &total, nil)
	}
	return disk{int64(free), int64(total)}, err == nil && total > 0
}
