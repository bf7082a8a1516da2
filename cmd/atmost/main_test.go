package main

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// TestMain makes the test binary serve as atmost, on the PATH of every test.
func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"atmost": main})
}
