package results

import "os"

// replace moves temp over path. An open file cannot be replaced, so if another
// process gets in after the close, the move fails and loses nothing.
func replace(locked *os.File, temp, path string) error {
	locked.Close()
	return os.Rename(temp, path)
}
