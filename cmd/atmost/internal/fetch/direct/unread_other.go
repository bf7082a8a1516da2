//go:build !unix

package direct

const canLook = false

func isEmpty(uintptr) bool { return false }
