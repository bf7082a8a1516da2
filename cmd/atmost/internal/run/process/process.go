// Package process runs commands, and ends them together with all they started.
package process

import (
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"strings"
	"time"
)

// Grace is how long a process has between being asked to end and being killed.
const Grace = time.Second

// An Exit is how a process ended.
type Exit struct {
	Code   int    // 0 if it was ended by a signal
	Signal string // such as "SIGSEGV"
}

func (e Exit) err() error {
	switch {
	case e.Signal != "":
		return errors.New("ended by " + e.Signal)
	case e.Code != 0:
		return fmt.Errorf("exit code %d", e.Code)
	}
	return nil
}

// ErrCannotRun marks a failure that is the program's own, whatever its arguments.
var ErrCannotRun = errors.New("cannot run")

func cannotRun(name string, err error) error { return fmt.Errorf("%w %q: %w", ErrCannotRun, name, err) }

// cannotStart is for a failure that another job may not meet.
func cannotStart(name string, err error) error { return fmt.Errorf("cannot start %q: %w", name, err) }

// Find returns the path of the program name. Searching once, not for every
// job, also means that a missing program is reported once.
func Find(name string) (string, error) {
	path, err := exec.LookPath(name)
	switch {
	case err == nil:
		return path, nil
	case errors.Is(err, exec.ErrDot):
		err = errors.New(`it is in the current folder; write "./" before it`)
	case !errors.Is(err, exec.ErrNotFound) && !errors.Is(err, fs.ErrNotExist):
		for errors.Unwrap(err) != nil {
			err = errors.Unwrap(err)
		}
	case strings.ContainsAny(name, " =|<>;$"):
		err = errors.New("command not found; for shell syntax, use --shell 'SCRIPT'")
	default:
		err = errors.New("command not found")
	}
	return "", cannotRun(name, err)
}

// FindInShell is Find for a command of a script, which may be built into the shell.
func FindInShell(shell, name string) error {
	_, err := Find(name)
	if err != nil && exec.Command(shell, "-c", `command -v -- "$1"`, "sh", name).Run() == nil {
		return nil
	}
	return err
}
