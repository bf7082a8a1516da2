package pipeline

import (
	"cmp"
	"fmt"
	"os"
	"strings"
)

// A failedList collects failed items, as a list that can be fed back in.
type failedList struct {
	file     *os.File
	preamble func() string
	end      string
	begun    bool
	standard bool // file is a standard stream, not to be emptied or closed
}

// begin empties the file. That is left until there is something to put in it or
// the run has ended, so that a mistyped command does not cost the last run's list.
func (l *failedList) begin() error {
	l.begun = true
	if info, err := l.file.Stat(); err != nil || l.standard || !info.Mode().IsRegular() {
		return err
	}
	_ = l.file.Chmod(0o600) // not every file system has modes
	return l.file.Truncate(0)
}

func (l *failedList) add(text, mark string) error {
	if text == "" {
		return nil
	}
	text = mark + strings.ReplaceAll(text, "\n", "\n"+mark)
	if !l.begun {
		if err := l.begin(); err != nil {
			return err
		}
		if l.preamble != nil {
			text = l.preamble() + text
		}
	}
	_, err := fmt.Fprint(l.file, text, l.end)
	return err
}

func (l *failedList) close(began bool) error {
	if l == nil || l.standard {
		return nil
	}
	var err error
	if began && !l.begun {
		err = l.begin()
	}
	return cmp.Or(err, l.file.Close())
}
