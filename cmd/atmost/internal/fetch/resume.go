package fetch

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"strconv"
	"strings"

	"github.com/atmost/atmost/cmd/atmost/internal/fetch/folder"
	"github.com/atmost/atmost/cmd/atmost/internal/pipeline"
	"github.com/atmost/atmost/cmd/atmost/internal/record"
	"github.com/atmost/atmost/cmd/atmost/internal/results"
)

var errLost = errors.New("sent earlier, but its file is missing or changed; delete its record to send it again")

// An auditor checks that what an earlier run stored is there.
type auditor struct {
	*fetcher
	shared map[string]bool // whether each file of several equal items is whole, once that was in doubt
}

func (a *auditor) audit(it *item, e pipeline.Earlier) (pipeline.Finding, error) {
	was, err := storedBy(e.Results, e.Position)
	if err != nil || was.File == "" && a.folder == nil {
		return pipeline.Finding{}, err
	}
	path, whole := was.File, false
	if a.folder != nil {
		path = a.pathNow(it, e.Key, was)
	}
	if info, statErr := os.Stat(path); statErr == nil && info.Mode().IsRegular() {
		if whole = info.Size() == was.Bytes; !whole {
			whole, err = a.savedByEqual(e, was.File, info.Size())
		}
	}
	switch {
	case whole && path != was.File:
		return pipeline.Finding{MovedTo: path}, err
	case whole:
		return pipeline.Finding{}, err
	case a.settings.API.Idempotent || isSafe(a.method(details(it.Value))):
		return pipeline.Finding{Redo: true}, err
	}
	// Even with an Idempotency-Key, which the server may have forgotten by now.
	return pipeline.Finding{Lost: errLost}, err
}

// pathNow returns where the file that was stored belongs in this run's folder. It
// returns "" if this run wants another name for it, or a checksum that was not checked.
func (a *auditor) pathNow(it *item, key results.Key, was stored) string {
	t, err := a.naming.target(it.Value.Request, was.Filename)
	if !t.Chosen {
		t.Name = was.File[max(strings.LastIndexByte(was.File, '/'), strings.LastIndexByte(was.File, '\\'))+1:]
	}
	if err != nil || t.Sum != nil && t.Sum.String() != was.Checksum ||
		t.Chosen && !endsWithName(was.File, t.Name) || !t.Chosen && !folder.IsNameFor(t.Name, key) {
		return ""
	}
	return a.folder.Path(t.Name)
}

// endsWithName allows for a record from a system with other separators.
func endsWithName(path, name string) bool {
	dir, ok := strings.CutSuffix(strings.ReplaceAll(path, `\`, "/"), strings.ReplaceAll(name, `\`, "/"))
	return ok && (dir == "" || strings.HasSuffix(dir, "/"))
}

// savedByEqual reports whether the file that was recorded at path has this size from
// another item with the same request. Those share a file, and their answers may have differed.
func (a *auditor) savedByEqual(e pipeline.Earlier, path string, size int64) (whole bool, err error) {
	if whole, known := a.shared[path]; known {
		return whole, nil
	}
	equals := 0
	for p := range e.Results.Successes(e.Key) {
		was, err := storedBy(e.Results, p)
		if err != nil {
			return false, err
		}
		equals++
		whole = whole || was.Bytes == size && was.File == path
	}
	if equals > 1 {
		a.shared[path] = whole
	}
	return whole, nil
}

// stored is what a record says of its file.
type stored struct {
	Filename string // as the server gave it, with --out
	Checksum string // that the file was found to have
	Bytes    int64
	File     string
}

// appendTo must add the last members of a record.
func (s stored) appendTo(f record.Fields) record.Fields {
	if s.Filename != "" {
		f = f.String("filename", s.Filename)
	}
	if s.Checksum != "" {
		f = f.String("checksum", s.Checksum)
	}
	return f.Int("bytes", s.Bytes).String("file", s.File)
}

func storedBy(file *results.File, p results.Position) (stored, error) {
	if !file.MayNameFile(p) {
		return stored{}, nil
	}
	text, err := file.Record(p)
	return parseStored(text), err
}

// parseStored takes a record that it cannot read for one that names no file.
func parseStored(text []byte) stored {
	if s, ok := parseAsStored(text); ok {
		return s
	}
	var s stored
	_ = json.Unmarshal(text, &s)
	return s
}

// parseAsStored reads what appendTo wrote, from the end. Decoding a record would take
// longer than the rest of a resume.
func parseAsStored(text []byte) (s stored, ok bool) {
	text, ok = bytes.CutSuffix(text, []byte("}\n"))
	s.File, text = cutString(text, "file")
	const sizeName = `,"bytes":`
	i := bytes.LastIndex(text, []byte(sizeName))
	if !ok || s.File == "" || i < 0 {
		return s, false
	}
	size, err := strconv.ParseInt(string(text[i+len(sizeName):]), 10, 64)
	s.Bytes = size
	s.Checksum, text = cutString(text[:i], "checksum")
	s.Filename, _ = cutString(text, "filename")
	return s, err == nil && !strings.Contains(s.File, `\`) && !strings.Contains(s.Filename, `\`)
}

// cutString takes the last member from text, if that is a string called name with no
// quote in it. Escapes are left as they are.
func cutString(text []byte, name string) (value string, before []byte) {
	inner, closed := bytes.CutSuffix(text, []byte(`"`))
	i := bytes.LastIndexByte(inner, '"') + 1
	before, named := bytes.CutSuffix(inner[:i], []byte(`,"`+name+`":"`))
	if !closed || !named {
		return "", text
	}
	return string(inner[i:]), before
}
