package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/atmost/atmost"
	"github.com/atmost/atmost/cmd/atmost/internal/input"
	"github.com/atmost/atmost/cmd/atmost/internal/pipeline"
	"github.com/atmost/atmost/cmd/atmost/internal/progress"
	"github.com/atmost/atmost/cmd/atmost/internal/run"
	"github.com/atmost/atmost/cmd/atmost/internal/run/joblist"
	"github.com/atmost/atmost/cmd/atmost/internal/run/template"
)

type runFlags struct {
	common *commonFlags
	given  func(flag string) bool

	files           []string
	null            bool
	perJob          int
	replace, colsep string
	script          string
	literal, header bool
	throttleExit    []int
	giveUp          time.Duration
	tag, lineBuffer bool
	noReplay        bool
}

func newRunCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run [flags] [--] COMMAND [ARG...] [::: ITEM...]",
		Short: "Run a command for each item, at most N at once",
		Long: `Run a command for each item, at most N at once. Items are the lines of standard
input or of -a FILE, or the words after :::. No shell is involved unless you
give --shell, and an item is never run as code. Each job's output is printed
whole when it ends.

With --throttle-exit, a job that exits with that code was refused, as by a rate
limit. It runs again, and atmost finds how many at once and how many a second
get through. -j is then a ceiling.

Placeholders, shown for the item dir/a.png. With none, the item is appended.
  {}    dir/a.png     {/}   a.png     {//}  dir
  {.}   dir/a         {/.}  a         {1}   the first column, with --colsep
  {#}   the job's number              {%}   its slot, from 1 to -j
  {file}  the column of that name, with --header; also {file/.} and so on

Exit codes: 0 if every job succeeded, 1 if some failed, 2 if the run itself did.`,
		Example: `  atmost run gzip ::: *.log
  find . -name '*.png' -print0 | atmost run -0 -j 8 -- convert {} {.}.webp
  atmost run --shell 'sort {} | uniq > {.}.sorted' ::: *.txt
  atmost run -a hosts.txt -j 20 --tag --timeout 30s -- ssh {} uptime
  atmost run -a videos.csv --colsep , --results done.jsonl -- ffmpeg -i {1} {2}
  atmost run -j 32 --throttle-exit 75 --header --colsep , -a jobs.csv ./upload {file} {bucket}`,
		DisableFlagsInUseLine: true,
	}
	f := cmd.Flags()
	f.SetInterspersed(false) // flags after the command are the command's
	r := &runFlags{common: addCommonFlags(cmd, runtime.GOMAXPROCS(0), 0), given: f.Changed, perJob: 1}
	f.VarP(count{&r.common.Jobs, 1}, "max-procs", "P", "the same as -j `N`")
	f.StringArrayVarP(&r.files, "arg-file", "a", nil, "read the items from `FILE`")
	f.BoolVarP(&r.null, "null", "0", false, "items end with NUL, as from find -print0")
	f.VarP(count{&r.perJob, 0}, "max-args", "n", "give each job up to `N` items")
	f.StringVarP(&r.replace, "replace", "I", "{}", "the `text` that stands for the item")
	f.StringVar(&r.colsep, "colsep", "", "split items into columns at `SEP`, a character or a regular expression")
	f.BoolVar(&r.header, "header", false, "the first row names the columns, for {name}")
	f.Func("throttle-exit", "this exit `CODE` means refused: slow down and run the job again; may be repeated", r.addThrottleExit)
	f.Var((*seconds)(&r.giveUp), "give-up", "with --throttle-exit, fail the jobs after this `time` of only refusals (default 2m)")
	f.StringVar(&r.script, "shell", "", "run `SCRIPT` with sh, in place of a command")
	f.BoolVar(&r.literal, "literal", false, "pass words such as '>', '|' and an unknown {name} to the command as text")
	f.BoolVar(&r.tag, "tag", false, "start each line of output with its item and a tab")
	f.BoolVar(&r.lineBuffer, "line-buffer", false, "print each line as soon as it is whole")
	f.BoolVar(&r.noReplay, "no-replay", false, "with --results, neither keep the jobs' output nor print it again")
	f.BoolVar(&r.common.DryRun, "dry-run", false, "print the commands, and run nothing")
	f.BoolP("no-run-if-empty", "r", true, "always so; accepted for the sake of xargs habits")
	f.Lookup("no-run-if-empty").Hidden = true
	cmd.SetFlagErrorFunc(adviseOnFlag)
	cmd.RunE = func(_ *cobra.Command, args []string) error { return r.run(args) }
	return cmd
}

func (r *runFlags) addThrottleExit(text string) error {
	code, err := strconv.Atoi(text)
	if err != nil || code < 1 || code > 255 && runtime.GOOS != "windows" {
		return errors.New("want an exit code from 1 to 255, such as 75")
	}
	r.throttleExit = append(r.throttleExit, code)
	return nil
}

func (r *runFlags) run(args []string) error {
	words, groups, err := splitItems(args)
	if err != nil {
		return err
	}
	if err := r.check(words, groups); err != nil {
		return err
	}
	var work pipeline.Work[joblist.Job]
	header, err := r.readItems(&work, words, groups)
	if err != nil {
		return err
	}
	command, err := r.template(words, len(groups), header)
	if err != nil {
		return err
	}
	opts := run.Options{
		Tag: r.tag, LineBuffer: r.lineBuffer, DryRun: r.common.DryRun, Quiet: r.common.Quiet,
		ThrottleExit: r.throttleExit, Retries: r.common.Retries,
	}
	if !r.noReplay && !r.common.DryRun {
		opts.Replay = r.common.Results
	}
	runner, err := run.New(command, r.common.console, opts)
	if err != nil {
		return err
	}
	defer runner.Close()
	runner.Fill(&work)
	if r.throttleExit != nil {
		adaptive := []atmost.AdaptiveOption{atmost.StartAt(r.common.Jobs)}
		if r.giveUp > 0 {
			adaptive = append(adaptive, atmost.GiveUpAfter(r.giveUp))
		}
		r.common.Options = append(r.common.Options, atmost.Adaptive(adaptive...))
	}
	if r.common.DryRun { // it waits for no rate
		r.common.KeepOrder, r.common.Retries, r.common.Options = true, 0, nil
	}
	// Jobs wait in system calls. Unless a processor is idle, Go's monitor keeps
	// waking to take theirs away, which costs short jobs about 5%.
	if cpus := runtime.GOMAXPROCS(0); r.common.Jobs >= cpus {
		runtime.GOMAXPROCS(cpus + 1)
	}
	return execute(r.common, work)
}

// splitItems separates the command from the groups of items that each ::: starts.
func splitItems(args []string) (words []string, groups [][]string, err error) {
	for _, arg := range args {
		switch {
		case slices.Contains([]string{"::::", ":::+", "::::+"}, arg):
			return nil, nil, fmt.Errorf("%s is not supported; use -a FILE, with --colsep for several values a line", arg)
		case arg == ":::":
			groups = append(groups, nil)
		case groups == nil:
			words = append(words, arg)
		default:
			groups[len(groups)-1] = append(groups[len(groups)-1], arg)
		}
	}
	return words, groups, nil
}

// check refuses flags and words that do not go together.
func (r *runFlags) check(words []string, groups [][]string) error {
	switch {
	case r.header && len(words) > 0 && words[0] == ":":
		return errors.New("--header takes no value here; drop the colon")
	case r.replace == "":
		return errors.New("-I needs some text to stand for the item")
	case r.given("shell") && len(words) > 0:
		return fmt.Errorf("--shell takes the whole script as one quoted word, but %q follows it", words[0])
	case !r.given("shell") && len(words) == 0:
		return errors.New("no command given (see 'atmost run --help')")
	case len(r.files) > 1, len(r.files) == 1 && groups != nil:
		return errors.New("items come from one -a FILE or from :::, not from several places")
	case r.common.Failed != "" && !r.null && strings.ContainsAny(strings.Join(slices.Concat(groups...), ""), "\n\r"):
		return errors.New("an item has a line break, so --failed would list it as two; add -0")
	case r.header && r.perJob > 1:
		return errors.New("with --header a job is one row; drop -n")
	case r.given("give-up") && (r.giveUp == 0 || r.throttleExit == nil):
		return errors.New("--give-up needs --throttle-exit, and a time above 0, such as 30s or 2h")
	case r.throttleExit != nil && r.lineBuffer:
		return errors.New("--line-buffer would print the output of attempts that --throttle-exit repeats; drop one of them")
	}
	return nil
}

func (r *runFlags) template(words []string, groups int, header joblist.Header) (t template.Template, err error) {
	opts := template.Options{Replace: r.replace, Values: max(groups, 1) * r.perJob, Literal: r.literal, Columns: header.Names}
	if r.given("colsep") {
		opts.Values = math.MaxInt
	}
	if r.given("shell") {
		t, err = template.Script(r.script, opts)
	} else {
		t, err = template.Command(words, opts)
	}
	if _, ok := errors.AsType[template.NameError](err); ok {
		err = header.Explain(err)
	}
	return t, err
}

// readItems gives work its items. It reads no more of them than the header.
func (r *runFlags) readItems(work *pipeline.Work[joblist.Job], words []string, groups [][]string) (header joblist.Header, err error) {
	var items joblist.Items
	bom, end := func() string { return "" }, "\n"
	if work.Null = r.null; r.null {
		end = "\x00"
	}
	switch {
	case groups != nil && r.header:
		items = joblist.NamedProduct(groups)
	case groups != nil:
		items = joblist.Product(groups)
	default:
		src, err := input.Open(append(r.files, "-")[0])
		if err != nil {
			return header, err
		}
		items = joblist.Read(src, r.null, r.colsep)
		if r.files == nil && progress.IsTerminal(os.Stdin) {
			items = r.prompting(items)
		}
		work.List, work.Fraction, bom = src.Info, src.Fraction, src.BOM
	}
	if r.given("colsep") {
		if items, err = joblist.Columns(items, r.colsep, r.header); err != nil {
			return header, fmt.Errorf("--colsep: %w", err)
		}
	}
	if work.Preamble = bom; r.header {
		if header, items, err = joblist.CutHeader(items); err != nil {
			return header, err
		}
		work.Preamble = func() string { return bom() + header.Text + end }
	}
	if r.given("colsep") && !r.common.Quiet {
		command := r.script + strings.Join(words, " ")
		if r.header {
			command = ""
		}
		items = joblist.CheckFirstRow(items, command, r.common.console.Say)
	}
	if r.common.Unique {
		items, r.common.Unique = joblist.MarkRepeats(items), false
	}
	work.Items = joblist.Batch(items, r.perJob, end)
	return header, nil
}

// prompting is for items that are typed.
func (r *runFlags) prompting(items joblist.Items) joblist.Items {
	r.common.console.NoDisplay()
	return func(yield func(joblist.Item, error) bool) {
		r.common.console.Say("reading items from the terminal, one a line; Ctrl-D ends the list")
		items(yield)
	}
}
