package folder

import (
	"io/fs"
	"os"
	"path"
	"strconv"

	"golang.org/x/sys/unix"
)

func (d *Folder) createNameless(mode fs.FileMode) (*os.File, error) {
	fd, err := unix.Openat(int(d.handle.Fd()), ".", unix.O_TMPFILE|unix.O_RDWR|unix.O_CLOEXEC, uint32(mode))
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), d.dir), nil
}

// linkNameless leaves all of name but its last element to the root, and that one
// is not followed.
func (d *Folder) linkNameless(f *os.File, name string) (err error) {
	parent := d.handle
	dir, base := path.Split(name)
	if dir != "" {
		if parent, err = d.root.OpenFile(path.Clean(dir), os.O_RDONLY|unix.O_DIRECTORY, 0); err != nil {
			return err
		}
		defer parent.Close()
	}
	return unix.Linkat(unix.AT_FDCWD, "/proc/self/fd/"+strconv.Itoa(int(f.Fd())), int(parent.Fd()), base, unix.AT_SYMLINK_FOLLOW)
}
