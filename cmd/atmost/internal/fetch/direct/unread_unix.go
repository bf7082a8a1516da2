//go:build unix

package direct

import (
	"errors"
	"syscall"
)

// canLook is whether isEmpty works.
const canLook = true

// isEmpty reports whether a socket is open and has nothing to read. It spoils one that has.
func isEmpty(socket uintptr) bool {
	var b [1]byte
	_, err := syscall.Read(int(socket), b[:]) // Go's sockets never block
	return errors.Is(err, syscall.EAGAIN)
}
