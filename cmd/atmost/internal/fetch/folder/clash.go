package folder

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/atmost/atmost/cmd/atmost/internal/results"
)

// A file with a chosen name bears a mark: whose it is, and its size and time when it
// was saved. Unlike a list of names, that takes no memory, survives a kill, and leaves
// it to the disk to say which names are the same. Where there can be no marks, or a
// copy has lost them, a file is known by its bytes.

// A Target is the file that a body is to become.
type Target struct {
	Name    string      // within the folder, with slashes
	Chosen  bool        // Name does not follow from Owner, so it may clash
	Owner   results.Key // of the request
	Sum     *Checksum   // or nil
	Private bool
}

func markOf(owner results.Key, info fs.FileInfo) []byte {
	return fmt.Appendf(nil, "%x %x %x", owner, info.Size(), info.ModTime().UnixNano())
}

func mark(f *os.File, owner results.Key) {
	if info, err := f.Stat(); err == nil {
		setMark(f, markOf(owner, info))
	}
}

// An occupant is what has the name of a target.
type occupant struct {
	file  *os.File // nil if it is no regular file
	size  int64
	claim claim
}

// A claim is what an occupant's mark says of it.
type claim int

const (
	unmarked claim = iota
	own            // the same request saved it
	changed        // and it has been written to since
	taken          // another request did
)

// occupant returns nil if t's name is free.
func (d *Folder) occupant(t *Target) (*occupant, error) {
	info, err := d.root.Lstat(t.Name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	o := &occupant{size: info.Size()}
	if info.Mode().IsRegular() {
		if o.file, err = d.root.Open(t.Name); err != nil {
			return nil, err
		}
		has, want := getMark(o.file), markOf(t.Owner, info)
		switch {
		case has == nil:
		case bytes.Equal(has, want):
			o.claim = own
		case bytes.HasPrefix(has, want[:2*len(t.Owner)]):
			o.claim = changed
		default:
			o.claim = taken
		}
	}
	if !t.Chosen && o.file != nil {
		o.claim = own
	}
	return o, nil
}

func (o *occupant) reader() io.Reader { return io.NewSectionReader(o.file, 0, o.size) }

// has reports whether o is known to be the file that is wanted.
func (o *occupant) has(sum *Checksum) bool {
	if sum == nil || o.file == nil {
		return false
	}
	h := sum.newHash()
	_, err := io.Copy(h, o.reader())
	return err == nil && sum.verify(h) == nil
}

// bars reports whether a body of this length, or -1, is sure to clash with o.
func (o *occupant) bars(length int64) bool {
	switch o.claim {
	case own:
		return false
	case changed:
		return length >= 0 && length < o.size
	case unmarked:
		return o.file == nil || length >= 0 && length != o.size
	default:
		return true
	}
}

func (d *Folder) clash(t *Target, o *occupant) error {
	return &Refusal{map[claim]string{
		unmarked: "name clash: something else is there already",
		changed:  "name clash: the file has changed since it was saved (delete it to fetch it again)",
		taken:    "name clash: another item has saved a file of that name",
	}[o.claim], d.Path(t.Name)}
}

// Claim is asked before a body of this length, or -1, is read. It returns an error if
// that could not be saved, and the size of the file if it is there with its checksum.
func (d *Folder) Claim(t *Target, length int64) (size int64, there bool, err error) {
	if !t.Chosen && t.Sum == nil {
		return 0, false, nil
	}
	o, err := d.occupant(t)
	if o == nil {
		return 0, false, d.failure(t, err)
	}
	defer o.file.Close()
	if (length < 0 || length == o.size) && o.has(t.Sum) {
		return o.size, true, nil
	}
	if o.bars(length) {
		err = d.clash(t, o)
	}
	return 0, false, err
}

// mayReplace is asked if t's name is in use. Without an error, false means that the
// part's bytes are there already. No byte is lost that the same request did not save.
func (p *Part) mayReplace(t *Target) (bool, error) {
	if !t.Chosen {
		return true, nil
	}
	o, err := p.folder.occupant(t)
	if o == nil {
		return err == nil, err
	}
	defer o.file.Close()
	switch {
	case o.claim == own:
		return true, nil
	case o.size == p.Size && o.has(t.Sum):
		return false, nil
	case o.bars(p.Size) || !startsWith(p.reader(), o.reader()):
		return false, p.folder.clash(t, o)
	}
	return o.claim == changed, nil // it was only cut short or touched
}

// startsWith is false if either cannot be read.
func startsWith(whole, start io.Reader) bool {
	a, b := make([]byte, 32<<10), make([]byte, 32<<10)
	for {
		n, err := start.Read(a)
		if _, short := io.ReadFull(whole, b[:n]); short != nil || !bytes.Equal(a[:n], b[:n]) {
			return false
		}
		if err != nil {
			return errors.Is(err, io.EOF)
		}
	}
}
