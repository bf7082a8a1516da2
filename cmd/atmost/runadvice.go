package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// equivalents has the flags of xargs and GNU parallel that run lacks, and what to do instead.
var equivalents = []struct{ flags, advice string }{
	{"--joblog --jl", "use --results FILE, which records each job's command, exit code and time"},
	{"--resume --resume-failed --retry-failed", "use --results FILE: the same command, run again, does what has not yet succeeded"},
	{"--halt --halt-on-error", "use --fail-fast, which is like --halt soon,fail=1"},
	{"--delay", "use --rate: --delay 0.5 is --rate 1/500ms"},
	{"--bar --progress --eta", "drop it: progress and an ETA are shown whenever standard error is a terminal"},
	{"-N --max-replace-args", "use -n N, and {1}, {2} and so on for the items"},
	{"-L -l --max-lines", "use -n N, since each line is one item"},
	{"-X -m --xargs -s --max-chars -x --exit", "use -n N to give each job up to N items"},
	{"-d --delimiter", `each line is one item already; for another delimiter, use tr ',' '\0' | atmost run -0`},
	{"-i", "drop it: {} stands for the item, and -I TEXT names another text"},
	{"-C --col-sep", "use --colsep SEP"},
	{"--csv", "use --colsep , which reads CSV quotes"},
	{"--skip-first-line", "use --header"},
	{"--link --xapply", `use paste A B | atmost run --colsep '\t'`},
	{"-t -v --verbose -p --interactive --dryrun", "use --dry-run to see the commands; --results FILE records them"},
	{"-u --ungroup --lb --linebuffer --line-buffered", "use --line-buffer"},
	{"--tagstring --tag-string", "use --tag, which starts each line with its item"},
	{"--files", "use --shell 'COMMAND {} > {#}.out'"},
	{"--workdir --wd", "use --shell 'cd DIR && COMMAND {}'"},
	{"--process-slot-var", "use {%}, which counts from 1: env SLOT={%} COMMAND {}"},
	{"--nice", "put nice before the command"},
	{"--shuf", "use shuf FILE | atmost run"},
	{"--tmpdir", "set TMPDIR"},
	{"--load --memfree --limit", "use --throttle-exit CODE, and have the job exit with CODE when it cannot run yet"},
	{"--pipe --pipepart --pipe-part --block", "jobs have no standard input; cut the file up with split, and use --shell 'COMMAND < {}'"},
	{"-S --sshlogin --sshloginfile --slf --nonall --onall", "use ssh as the command; to keep one limit across machines, see --shared"},
	{"--semaphore --id --semaphorename", "use --shared URL --name NAME to keep one limit for several processes"},
	{"--group --quote --env --will-cite --no-notice", "drop it: it is not needed"},
}

// adviseOnFlag is run's function for errors in flags.
func adviseOnFlag(cmd *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		flag := "--" + unknown.GetSpecifiedName()
		if unknown.GetSpecifiedShortnames() != "" {
			flag = flag[1:]
		}
		for _, e := range equivalents {
			if slices.Contains(strings.Fields(e.flags), flag) {
				return fmt.Errorf("there is no %s; %s", flag, e.advice)
			}
		}
	}
	return cmd.Root().FlagErrorFunc()(cmd, err)
}
