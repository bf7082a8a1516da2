package folder

import (
	"cmp"
	"crypto/rand"
	"errors"
	"hash"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
)

// partPrefix starts the name of every file that is not whole, and of no other.
const partPrefix = ".atmost-partial-"

func randomName() string { return partPrefix + rand.Text() }

// A Part is the start of a body. One of Finish, Discard and Close ends its use,
// and the last two do nothing after that, or on a nil Part.
type Part struct {
	Source Source
	Size   int64

	folder *Folder
	file   *os.File  // nil while it is closed
	name   string    // "" while it has none
	note   *os.File  // nil unless it is kept; see Keep
	hash   hash.Hash // of all of it, if it has been written in one go
}

// Begin returns an empty part for t.
func (d *Folder) Begin(t *Target, s Source) (*Part, error) {
	p := &Part{Source: s, folder: d, hash: t.Sum.newHash()}
	if err := p.create(t.Private); err != nil {
		return nil, d.fault(t, err)
	}
	return p, nil
}

func (p *Part) create(private bool) (err error) {
	d, mode := p.folder, modeOf(0o666, private)
	if d.nameless {
		p.file, err = d.createNameless(mode)
		return err
	}
	p.name = randomName()
	p.file, err = d.root.OpenFile(p.name, os.O_RDWR|os.O_CREATE|os.O_EXCL, mode)
	return err
}

// Append adds body to the part. bounded says that the user has limited its size.
// An error of body is returned as it is.
func (p *Part) Append(t *Target, body io.Reader, buf []byte, bounded bool) error {
	room := roomWriter{stated: max(p.Source.Length-p.Size, -1), bounded: bounded, file: p.file, disk: p.folder.disk}
	for {
		n, readErr := body.Read(buf)
		if n > 0 {
			written, err := room.Write(buf[:n])
			if p.Size += int64(written); p.hash != nil {
				p.hash.Write(buf[:written])
			}
			if _, refused := errors.AsType[*Refusal](err); refused {
				return err
			} else if err != nil {
				return p.folder.fault(t, err)
			}
		}
		if readErr == io.EOF { // a wrapped one is a body that broke off
			return nil
		} else if readErr != nil {
			return readErr
		}
	}
}

// Finish checks the part, which is whole, and makes it the file of t.
func (p *Part) Finish(t *Target) error {
	defer p.Discard()
	if t.Sum != nil && p.hash == nil {
		p.hash = t.Sum.newHash()
		if _, err := io.Copy(p.hash, p.reader()); err != nil {
			return p.folder.fault(t, err)
		}
	}
	if err := t.Sum.verify(p.hash); err != nil {
		return err
	}
	if t.Chosen {
		mark(p.file, t.Owner)
	}
	if err := p.settle(); err != nil {
		return p.folder.fault(t, err)
	}
	return p.folder.failure(t, p.place(t))
}

func (p *Part) reader() io.Reader { return io.NewSectionReader(p.file, 0, p.Size) }

// settle ends the writing. On a network's disk, only closing tells whether that
// worked. And once the part is also the file, no later run may go on with it.
func (p *Part) settle() (err error) {
	if p.name == "" {
		return nil
	}
	if p.note != nil {
		err = p.note.Truncate(0)
	}
	if err = cmp.Or(err, p.file.Close()); err == nil {
		p.file, err = p.folder.root.Open(p.name)
	}
	return err
}

func (p *Part) place(t *Target) error {
	err := p.link(t.Name)
	if errors.Is(err, fs.ErrNotExist) {
		if err = p.folder.root.MkdirAll(path.Dir(t.Name), 0o777); err != nil {
			return err
		}
		err = p.link(t.Name)
	}
	if !errors.Is(err, fs.ErrExist) {
		return err
	}
	if replace, err := p.mayReplace(t); !replace {
		return err
	}
	return p.replace(t.Name)
}

// link gives the part another name, which must be free.
func (p *Part) link(name string) error {
	root := p.folder.root
	if p.name == "" {
		return p.folder.linkNameless(p.file, name)
	}
	err := root.Link(p.name, name)
	if err == nil || errors.Is(err, fs.ErrExist) || errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// Some file systems have no links. An empty file holds the name for a moment.
	holder, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	holder.Close()
	if err = p.replace(name); err != nil {
		_ = root.Remove(name)
	}
	return err
}

// replace makes the part the file called name, in place of any other.
func (p *Part) replace(name string) error {
	if p.name == "" { // only a rename replaces
		if err := p.rename(randomName()); err != nil {
			return err
		}
	}
	err := p.folder.root.Rename(p.name, name)
	if err == nil {
		p.name = ""
	}
	return err
}

// rename gives the part a name that starts with partPrefix, in place of its own.
func (p *Part) rename(name string) (err error) {
	if p.name == "" {
		err = p.link(name)
	} else {
		err = p.folder.root.Rename(p.name, name)
	}
	if err == nil {
		p.name = name
	}
	return err
}

// Discard removes the part.
func (p *Part) Discard() {
	if p == nil {
		return
	}
	p.file.Close()
	if p.name != "" {
		_ = p.folder.root.Remove(p.name)
	}
	if p.note != nil { // last, since it is the lock
		_ = p.folder.root.Remove(filepath.Base(p.note.Name()))
		p.note.Close()
	}
	p.file, p.name, p.note, p.Size = nil, "", nil, 0
}

// Close leaves the part for [Folder.Reopen] if it is kept and not empty, and
// otherwise removes it.
func (p *Part) Close() {
	if p.Kept() && p.Size > 0 && p.file.Close() == nil {
		p.note.Close()
		p.file, p.name, p.note = nil, "", nil
	}
	p.Discard()
}
