// Package filelock keeps two processes from writing one file. A lock ends when its
// file is closed, or its process ends in any way.
package filelock

import "errors"

// ErrHeld is the error of [Try] for a file that is locked already.
var ErrHeld = errors.New("another atmost is using it")
