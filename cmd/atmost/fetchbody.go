package main

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/atmost/atmost/cmd/atmost/internal/fetch"
)

// addBodyFlags declares the flags that keep bodies out of the records.
func addBodyFlags(cmd *cobra.Command, s *fetch.Settings) {
	f := cmd.Flags()
	f.VarP((*outputPath)(&s.Dir), "output-dir", "o", "save the bodies as files in `DIR`")
	f.BoolVar(&s.Check, "check", false, "only check that each link works, and keep no bodies")
	_ = cmd.MarkFlagDirname("output-dir")
}

// settleBodyFlags refuses those that contradict each other.
func settleBodyFlags(cmd *cobra.Command, s *fetch.Settings) error {
	for _, name := range []string{"output-dir", "out", "checksum", "parse-json", "max-size"} {
		if s.Check && cmd.Flags().Changed(name) {
			return fmt.Errorf("--check keeps no bodies, so it cannot go with --%s", name)
		}
	}
	if s.Check && s.Method == http.MethodHead {
		return errors.New("--check needs no -X HEAD, which many servers answer wrongly: it sends GET and leaves the body unread")
	}
	return nil
}
