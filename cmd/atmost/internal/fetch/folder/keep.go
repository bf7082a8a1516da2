package folder

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"os"

	"github.com/atmost/atmost/cmd/atmost/internal/filelock"
	"github.com/atmost/atmost/cmd/atmost/internal/results"
)

// A part that is kept has a name that follows from its item, and beside it a note
// that holds its Source. Whoever has locked the note owns both. The note is written
// after the part is in place and emptied before it goes, so a kill at any moment
// leaves no part with the note of another.

const (
	noteSuffix  = ".json"
	longestNote = 64 << 10
)

// A Source is what a part is the start of.
type Source struct {
	Length    int64  `json:"length"`    // or -1
	Validator string `json:"validator"` // for If-Range, or ""
	Encoding  string `json:"encoding"`  // the Content-Encoding
	Leaf      string `json:"leaf"`      // the last segment of the URL that served it
	Filename  string `json:"filename"`  // as the server gave it, or ""
}

func keptName(item results.Key) string { return partPrefix + hex.EncodeToString(item[:]) }

// Keep makes the part outlast its attempt, and the process. It does nothing if that
// cannot be, as when another process is fetching the same item. It may run during Append.
func (p *Part) Keep(item results.Key) {
	if p.Kept() {
		return
	}
	name := keptName(item)
	if p.note = p.folder.lockNote(name, os.O_CREATE|os.O_EXCL); p.note == nil {
		return
	}
	_ = p.folder.root.Remove(name) // one that has lost its note
	if p.rename(name) != nil || json.NewEncoder(p.note).Encode(p.Source) != nil {
		_ = p.folder.root.Remove(name + noteSuffix)
		p.note.Close()
		p.note = nil
	}
}

// Kept reports whether [Part.Keep] has worked.
func (p *Part) Kept() bool { return p != nil && p.note != nil }

// Reopen returns the part that was kept for item, or nil. At least a byte is missing
// from it, unless its length is not known.
func (d *Folder) Reopen(item results.Key) *Part {
	p := &Part{folder: d, name: keptName(item)}
	if p.note = d.lockNote(p.name, 0); p.note == nil {
		return nil
	}
	if json.NewDecoder(io.LimitReader(p.note, longestNote)).Decode(&p.Source) == nil {
		p.file = d.openRegular(p.name, os.O_RDWR)
	}
	size, err := p.file.Seek(0, io.SeekEnd)
	if p.Size = size; err == nil && size == p.Source.Length {
		p.Size, err = p.file.Seek(-1, io.SeekEnd)
	}
	if err != nil || p.Size == 0 || p.Source.Length >= 0 && size > p.Source.Length {
		p.Discard()
		return nil
	}
	return p
}

// lockNote returns the note of the part called name, or nil.
func (d *Folder) lockNote(name string, create int) (note *os.File) {
	if name += noteSuffix; create == 0 {
		note = d.openRegular(name, os.O_RDWR)
	} else {
		note, _ = d.root.OpenFile(name, os.O_RDWR|create, 0o600)
	}
	// Its last holder may have removed it. A disk with no locks must do without.
	if note != nil && (errors.Is(filelock.Try(note), filelock.ErrHeld) || !d.isCalled(note, name)) {
		note.Close()
		return nil
	}
	return note
}

// openRegular returns nil unless name is a regular file, and no link to one.
func (d *Folder) openRegular(name string, flag int) *os.File {
	if info, err := d.root.Lstat(name); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	f, _ := d.root.OpenFile(name, flag, 0)
	return f
}

func (d *Folder) isCalled(f *os.File, name string) bool {
	opened, err := f.Stat()
	named, _ := d.root.Lstat(name)
	return err == nil && os.SameFile(opened, named)
}
