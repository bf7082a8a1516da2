//go:build !linux && !darwin

package folder

import "os"

func setMark(*os.File, []byte) {}
func getMark(*os.File) []byte  { return nil }
