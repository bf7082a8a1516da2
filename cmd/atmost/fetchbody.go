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
	f.Var((*outputPath)(&s.Out), "out", "name each file by `TEMPLATE`: {name}, {host}, {path} or a column")
	f.Func("checksum", "check each file against `TEMPLATE`, such as {md5}: MD5 or SHA-1, -256, -512", func(text string) error {
		if s.Checksum = text; text == "" {
			return errors.New("want a column, such as '{md5}'")
		}
		return nil
	})
	f.BoolVar(&s.Check, "check", false, "only check that each link works, and keep no bodies")
	_ = cmd.MarkFlagDirname("output-dir")
}

// settleBodyFlags refuses those that contradict each other, and fills in what follows from them.
func settleBodyFlags(cmd *cobra.Command, s *fetch.Settings) error {
	for _, name := range []string{"output-dir", "out", "checksum", "parse-json", "max-size"} {
		if s.Check && cmd.Flags().Changed(name) {
			return fmt.Errorf("--check keeps no bodies, so it cannot go with --%s", name)
		}
	}
	if s.Check && s.Method == http.MethodHead {
		return errors.New("--check needs no -X HEAD, which many servers answer wrongly: it sends GET and leaves the body unread")
	}
	if s.Out != "" && s.Dir == "" {
		s.Dir = "."
	}
	if s.Checksum != "" && s.Dir == "" {
		return errors.New("--checksum is for files; give -o DIR or --out")
	}
	return nil
}
