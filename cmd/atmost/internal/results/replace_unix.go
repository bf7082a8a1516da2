//go:build unix

package results

import "os"

// replace moves temp over path, while the file that was there is still locked.
func replace(_ *os.File, temp, path string) error { return os.Rename(temp, path) }
