package placeholder

import (
	"os"
	"strings"
)

var separators = "/" + string(os.PathSeparator)

// An Edit takes a part of a path. The zero Edit takes the whole.
type Edit string

// The edits, as they end a placeholder.
const (
	NoExtension Edit = "."
	Base        Edit = "/"
	Stem        Edit = "/."
	Folder      Edit = "//"
)

func cutEdit(text string) (name string, edit Edit) {
	for _, edit := range []Edit{Stem, Folder, Base, NoExtension} {
		if name, ok := strings.CutSuffix(text, string(edit)); ok {
			return name, edit
		}
	}
	return text, ""
}

// Apply edits path as GNU parallel does. Package filepath
// would clean the path, and differs on a trailing slash.
func (e Edit) Apply(path string) string {
	switch e {
	case NoExtension:
		if i := strings.LastIndexAny(path, separators+"."); i >= 0 && path[i] == '.' {
			return path[:i]
		}
	case Base:
		return path[strings.LastIndexAny(path, separators)+1:]
	case Stem:
		return NoExtension.Apply(Base.Apply(path))
	case Folder:
		trimmed := strings.TrimRight(path, separators)
		parent := trimmed[:strings.LastIndexAny(trimmed, separators)+1]
		if dir := strings.TrimRight(parent, separators); dir != "" {
			return dir
		}
		if path != "" && os.IsPathSeparator(path[0]) {
			return path[:1]
		}
		return "."
	}
	return path
}
