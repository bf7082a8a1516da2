// Some devices and proxies have certificates with negative serial numbers.
//go:debug x509negativeserial=1

// Atmost fetches URLs or runs commands, at most N at once.
package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/atmost/atmost/cmd/atmost/internal/pipeline"
	"github.com/atmost/atmost/cmd/atmost/internal/progress"
)

// version is set for releases, with -ldflags "-X main.version=v1.2.3".
var version string

// An exitCode ends a command that has already said all there is to say.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprint("exit code ", int(c)) }

func main() {
	err := newRoot().Execute()
	if code, ok := errors.AsType[exitCode](err); ok {
		os.Exit(int(code))
	}
	if err != nil {
		progress.NewConsole(os.Stdout, os.Stderr).Say(withoutPasswords(err.Error(), os.Args[1:]))
		os.Exit(pipeline.ExitError)
	}
}

// withoutPasswords is for a message that may quote a URL given in the wrong place.
func withoutPasswords(message string, args []string) string {
	for _, arg := range args {
		if login := arg[:strings.LastIndexByte(arg, '@')+1]; strings.Contains(login, ":") {
			quoted := strconv.Quote(login)
			message = strings.NewReplacer(login, "xxxxx@", quoted[1:len(quoted)-1], "xxxxx@").Replace(message)
		}
	}
	return message
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "atmost",
		Short: "Fetch URLs or run commands, at most N at once",
		Long: `atmost fetches URLs or runs commands, at most N at once, and starts the next
the moment one ends. It reads its list as a stream and can resume a job.`,
		Example: `  atmost fetch urls.txt > pages.jsonl
  atmost fetch -o downloads --results done.jsonl urls.txt
  atmost run -j 8 -- gzip {} ::: *.log`,
		Version:       cmp.Or(version, builtVersion()),
		SilenceErrors: true,
		SilenceUsage:  true,
		Args:          cobra.ArbitraryArgs,
		RunE:          noCommand,

		SuggestionsMinimumDistance: 2,
	}
	root.SetVersionTemplate("atmost {{.Version}}\n")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w (see '%s --help')", err, cmd.CommandPath())
	})
	root.AddCommand(newFetchCommand(), newRunCommand(), newStatusCommand(), newManCommand(), newListsTopic())
	return root
}

func noCommand(root *cobra.Command, args []string) error {
	if len(args) == 0 {
		root.SetOut(os.Stderr)
		return cmp.Or[error](root.Help(), exitCode(pipeline.ExitError))
	}
	if near := root.SuggestionsFor(args[0]); len(near) > 0 {
		return fmt.Errorf("unknown command %q; did you mean %q?", args[0], near[0])
	}
	return fmt.Errorf("unknown command %q (see 'atmost --help')", args[0])
}

func builtVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
