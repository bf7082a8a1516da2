// Package run is what the pipeline does for atmost run: it makes each item's
// command, runs it and prints its output.
package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/atmost/atmost"
	"github.com/atmost/atmost/cmd/atmost/internal/pipeline"
	"github.com/atmost/atmost/cmd/atmost/internal/progress"
	"github.com/atmost/atmost/cmd/atmost/internal/record"
	"github.com/atmost/atmost/cmd/atmost/internal/run/joblist"
	"github.com/atmost/atmost/cmd/atmost/internal/run/joboutput"
	"github.com/atmost/atmost/cmd/atmost/internal/run/process"
	"github.com/atmost/atmost/cmd/atmost/internal/run/template"
)

// Options are the flags of the same names.
type Options struct {
	Tag, LineBuffer, DryRun, Quiet bool

	ThrottleExit []int // the exit codes that mean "refused"
	Retries      int

	Replay string // the results file, if its records keep the jobs' output, and a resumed run prints it again
}

// A Runner runs the jobs of one command.
type Runner struct {
	Options
	command   template.Template
	path      string // of the program; "" if that depends on the job
	console   *progress.Console
	printer   *joboutput.Printer
	processes *process.Runner
	slots     slots
	replayer  *replayer // nil without Replay
}

// New returns a Runner, which must be closed, or why the command cannot be run.
func New(command template.Template, console *progress.Console, opts Options) (r *Runner, err error) {
	r = &Runner{Options: opts, command: command, console: console}
	r.printer = joboutput.NewPrinter(console.Stdout, console.Stderr, opts.LineBuffer)
	if name := command.Program(); name != "" && !opts.DryRun {
		if r.path, err = process.Find(name); err != nil {
			return nil, orFunction(err, name, `put bash -c '%s "$@"' bash in place of its name`)
		}
		for _, name := range command.Calls() {
			if err := process.FindInShell(r.path, name); err != nil {
				return nil, orFunction(err, name, `in place of --shell, write bash -c '%s "$1"' bash {}`)
			}
		}
	}
	if opts.Replay != "" {
		r.replayer = newReplayer(r)
	}
	r.processes, err = process.NewRunner()
	return r, err
}

// orFunction returns err, or advice if the missing command is a function that bash has exported.
func orFunction(err error, name, advice string) error {
	if os.Getenv("BASH_FUNC_"+name+"%%") == "" && os.Getenv("BASH_FUNC_"+name+"()") == "" {
		return err
	}
	return fmt.Errorf("%s is a bash function, which only bash can run; "+advice, name, name)
}

// Close kills any job that is still running.
func (r *Runner) Close() { r.processes.Close() }

// Fill sets all of work that is not about the list.
func (r *Runner) Fill(work *pipeline.Work[joblist.Job]) {
	work.Content, work.Describe, work.Do = r.content, describe, r.do
	work.OwnsStdout, work.Terse, work.Grace = true, true, 2*process.Grace
	if p := r.replayer; p != nil && (p.stdout || p.stderr) {
		work.Replay = p.replay
	}
}

// content is the expanded command, without what may differ from run to run:
// the slot, and whether a file is there.
func (r *Runner) content(item *joblist.Item) string {
	args, err := r.command.Expand(template.Job{Values: item.Value.Values(), Number: item.Value.Number})
	if err != nil {
		return "\x00" + item.Text
	}
	return strings.Join(args, "\x00")
}

func describe(fields record.Fields, item *joblist.Item) record.Fields {
	return fields.Bytes("item", []byte(item.Text))
}

func (r *Runner) do(ctx context.Context, a *pipeline.Attempt[joblist.Job]) pipeline.Outcome {
	out := &output{Job: r.printer.NewJob(r.tag(a.Item), r.replayer != nil), runner: r, item: a.Text}
	outcome := r.attempt(ctx, a, out.Job)
	if err := out.Err(); err != nil {
		outcome = pipeline.Outcome{Err: err, Fatal: true}
	}
	outcome.Output, out.err = out, outcome.Err
	// An adaptive limiter retries a failure for free if it may be the downstream's.
	// Only a refusal says that a command is safe to repeat beyond its retries.
	if r.ThrottleExit != nil && outcome.Err != nil && !errors.Is(outcome.Err, atmost.ErrThrottled) {
		if a.Value.Failures++; a.Value.Failures > r.Retries {
			outcome.Err = atmost.Final(outcome.Err)
		}
	}
	return outcome
}

func (r *Runner) tag(item *joblist.Item) string {
	if r.Tag && !r.DryRun {
		return template.Label(item.Value.Values()) + "\t"
	}
	return ""
}

// say prints a line about the job of item.
func (r *Runner) say(item, what string) {
	r.console.Say(fmt.Sprintf("%.200s: %s", cmp.Or(template.Label([]string{item}), `""`), what))
}

func (r *Runner) attempt(ctx context.Context, a *pipeline.Attempt[joblist.Job], out *joboutput.Job) pipeline.Outcome {
	job := &a.Value
	slot := r.slots.take()
	defer r.slots.give(slot)
	args, err := r.command.Expand(template.Job{Values: job.Values(), Number: job.Number, Slot: slot, IsFile: job.IsFile})
	if err != nil {
		return pipeline.Outcome{Err: atmost.Final(err)}
	}
	line := template.Quote(args...)
	if r.DryRun {
		_, err := fmt.Fprintln(&out.Stdout, line)
		return pipeline.Outcome{Err: err}
	}
	a.Fields = a.Fields.Bytes("command", []byte(line))
	path := r.path
	if path == "" {
		if path, err = process.Find(args[0]); err != nil {
			return pipeline.Outcome{Err: err, Cause: "cannot run the command"}
		}
	}
	if r.LineBuffer {
		a.OnTurn(out.Live)
	}
	exit, err := r.processes.Run(ctx, path, args, &out.Stdout, &out.Stderr)
	switch {
	case exit == nil: // every job would fail the same way
		return pipeline.Outcome{Err: err, Fatal: r.path != "" && errors.Is(err, process.ErrCannotRun)}
	case exit.Signal != "":
		a.Fields = a.Fields.String("signal", exit.Signal)
	default:
		a.Fields = a.Fields.Int("exit", int64(exit.Code))
		if ctx.Err() == nil && slices.Contains(r.ThrottleExit, exit.Code) {
			err = atmost.Throttled(fmt.Errorf("refused (%w)", err), 0)
		}
	}
	return pipeline.Outcome{Err: err}
}

// An output is what a job wrote, and then a line that names it if it failed.
type output struct {
	*joboutput.Job
	runner *Runner
	item   string
	err    error
}

func (o *output) Print() error {
	return o.Job.Print(func() {
		if o.err == nil || o.runner.Quiet {
			return
		}
		why := o.err.Error()
		if errors.Is(o.err, context.DeadlineExceeded) {
			why = "timed out"
		}
		o.runner.say(o.item, why)
	})
}

func (o *output) Keep(fields record.Fields) (record.Fields, error) {
	if o.runner.replayer == nil {
		return fields, nil
	}
	return o.runner.replayer.keep(fields, o)
}

// slots hands out the numbers for {%}: the lowest that no running job has.
type slots struct {
	mu    sync.Mutex
	taken []bool
}

func (s *slots) take() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.Index(s.taken, false)
	if i < 0 {
		i, s.taken = len(s.taken), append(s.taken, false)
	}
	s.taken[i] = true
	return i + 1
}

func (s *slots) give(slot int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.taken[slot-1] = false
}
