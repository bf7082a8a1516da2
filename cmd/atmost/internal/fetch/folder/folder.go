// Package folder saves bodies as files. A body is written to a [Part], which gets
// its name only once it is whole, and which may be kept for a later attempt or run.
// Every name is resolved through an [os.Root], so none leaves the folder.
package folder

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// A Folder is safe for concurrent use, also by several processes.
type Folder struct {
	dir      string
	prefix   string // of each path
	root     *os.Root
	handle   *os.File // of dir, for the calls that root lacks
	nameless bool     // a part needs no name, so not even a kill leaves it behind
}

// Open makes dir if need be, and makes sure that it takes files.
func Open(dir string, private bool) (*Folder, error) {
	d := &Folder{dir: dir, prefix: strings.TrimSuffix(filepath.Join(dir, "x"), "x")}
	err := os.MkdirAll(dir, modeOf(0o777, private))
	if err == nil {
		d.root, err = os.OpenRoot(dir)
	}
	if err == nil {
		d.handle, err = d.root.Open(".")
	}
	if err == nil {
		// Nameless files depend on the system, the file system and /proc.
		if d.nameless = true; d.try() != nil {
			d.nameless = false
			err = d.try()
		}
	}
	if err != nil {
		d.Close()
		return nil, fmt.Errorf("cannot write to folder %s: %w", dir, reason(err))
	}
	return d, nil
}

func (d *Folder) try() error {
	p := &Part{folder: d}
	defer p.Discard()
	if err := p.create(true); err != nil {
		return err
	}
	return p.rename(randomName())
}

// Close frees the folder's descriptors.
func (d *Folder) Close() {
	if d.root != nil {
		d.root.Close()
		d.handle.Close()
	}
}

// Path returns the path of the file called name.
func (d *Folder) Path(name string) string { return d.prefix + filepath.FromSlash(name) }

// modeOf returns the mode to ask for, from which the system takes the umask.
func modeOf(open fs.FileMode, private bool) fs.FileMode {
	if private {
		return open & 0o700
	}
	return open
}

// A Refusal is why one body is not saved. After any other error, none can be.
type Refusal struct {
	Cause  string // the same for all of its kind
	Detail string // or ""
}

func (r *Refusal) Error() string {
	if r.Detail == "" {
		return r.Cause
	}
	return r.Cause + ": " + r.Detail
}

// failure returns the error for err, from saving t. What goes wrong with a name that
// the list or a server has chosen is a refusal, unless the disk is to blame.
func (d *Folder) failure(t *Target, err error) error {
	if _, refused := errors.AsType[*Refusal](err); refused || err == nil {
		return err
	}
	switch errno, _ := errors.AsType[syscall.Errno](err); {
	case !t.Chosen, errno == syscall.ENOSPC, errno == syscall.EDQUOT, errno == syscall.EROFS, errno == syscall.EIO:
		return d.fault(t, err)
	}
	return &Refusal{"the file's name cannot be used: " + reason(err).Error(), d.Path(t.Name)}
}

func (d *Folder) fault(t *Target, err error) error {
	return fmt.Errorf("saving %s: %w", d.Path(t.Name), reason(err))
}

// reason drops the names of temporary files from err.
func reason(err error) error {
	if inner := errors.Unwrap(err); inner != nil {
		return reason(inner)
	}
	return err
}
