//go:build unix

package main

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// promptExit spares each process the race detector's pause of a second.
const promptExit = "GORACE=atexit_sleep_ms=0"

func TestRunScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata/run",
		Setup: func(env *testscript.Env) error {
			env.Vars = append(env.Vars, promptExit)
			return nil
		},
	})
}
