//go:build !linux

package folder

import (
	"errors"
	"io/fs"
	"os"
)

func (*Folder) createNameless(fs.FileMode) (*os.File, error) { return nil, errors.ErrUnsupported }
func (*Folder) linkNameless(*os.File, string) error          { return errors.ErrUnsupported }
