package fetch

import (
	"errors"
	"os"
	"strings"

	"github.com/atmost/atmost/cmd/atmost/internal/fetch/folder"
	"github.com/atmost/atmost/cmd/atmost/internal/pipeline"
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
	case a.settings.API.Idempotent || a.isSafeItem(it.Value):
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
