// Package pipeline is what the commands share: it reads items, has them done
// under the limiter, and records them. A command supplies only the [Work].
//
// An item goes from feed to attempt, once or more for each of its steps, and then
// to the recorder, which writes it in its turn. The lookAhead bounds the items
// between those ends, and the stopper ends a run early.
package pipeline

import (
	"context"
	"errors"
	"math"
	"os"
	"runtime"
	"syscall"
	"time"

	"github.com/atmost/atmost"
	"github.com/atmost/atmost/cmd/atmost/internal/progress"
)

// Exit codes. A signal gives 128 plus its number.
const (
	ExitOK     = 0
	ExitFailed = 1 // some item failed
	ExitError  = 2 // bad usage, unreadable input or unwritable output
)

// A pipeline is one call of Run. Its fields do not change: each part guards its
// own state.
type pipeline[T any] struct {
	ctx      context.Context // ends when the run must stop at once
	settings Settings
	work     Work[T]
	limiter  *atmost.Limiter
	counts   *progress.Counts
	ahead    *lookAhead
	spare    *spareSlots
	stop     *stopper
	recorder *recorder[T]
}

// Run does the work, reports on the console and returns the exit code. It takes
// over the process's signals. An error means that nothing was started.
func Run[T any](s Settings, console *progress.Console, work Work[T]) (int, error) {
	if _, err := os.Stat(s.Results); s.DryRun && err != nil {
		s.Results = ""
	}
	out, err := openOutputs(s, console.Stdout, work)
	if err != nil {
		return ExitError, err
	}
	// The look-ahead is what bounds the queue.
	limiter := atmost.New(s.Jobs, append(s.Options, atmost.MaxWaiting(math.MaxInt32, atmost.Block))...)
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	counts, stop := new(progress.Counts), newStopper(limiter, cancel)
	ahead := newLookAhead(s.Jobs, func() bool { return wantsMore(limiter) }, func() bool { return limiter.Stats().Running == 0 })
	p := &pipeline[T]{
		ctx: ctx, settings: s, work: work, limiter: limiter, counts: counts, ahead: ahead, stop: stop,
		spare:    &spareSlots{least: s.Jobs, most: s.Overall},
		recorder: newRecorder(s, work, out, counts, ahead, stop),
	}
	if s.Overall > s.Jobs {
		go p.spare.adjust(ctx, limiter)
	}

	defer stop.listen(console)()
	hide := console.Show(progress.Subject{Limiter: limiter, Counts: counts, Fraction: work.Fraction}, s.Quiet)
	done := make(chan struct{})
	go func() {
		defer close(done)
		p.stream()
		p.recorder.close()
	}()
	stop.wait(done, work.Grace+time.Second)
	hide()
	return p.report(console), nil
}

// report prints how the run ended, and returns its exit code.
func (p *pipeline[T]) report(console *progress.Console) int {
	s, read := &p.settings, p.counts.Read.Load()
	reason, err := p.stop.why()
	if isClosedPipe(err) { // its reader has had enough, as head does
		return 128 + int(syscall.SIGPIPE)
	}
	uneventful := reason == nil && p.counts.OK.Load() == read
	silent := s.Quiet || p.work.Terse && uneventful && !console.Interactive()
	if !silent && (err == nil || read > 0) {
		console.Summarize(p.counts)
	}
	sig, bySignal := errors.AsType[signalled](reason)
	if err != nil {
		console.Say(err.Error())
	}
	if bySignal || errors.Is(reason, errFailFast) && !s.Quiet {
		advice := "; with --results FILE, running the same command again would resume"
		if s.Results != "" {
			advice = "; run the same command again to resume"
		}
		console.Say(reason.Error() + advice)
	}
	switch {
	case bySignal:
		return 128 + int(sig)
	case err != nil:
		return ExitError
	case p.counts.Failed.Load() > 0:
		return ExitFailed
	}
	return ExitOK
}

func isClosedPipe(err error) bool {
	const brokenPipe, noData = 109, 232 // Windows' names for it
	errno, _ := errors.AsType[syscall.Errno](err)
	return errno == syscall.EPIPE || runtime.GOOS == "windows" && (errno == brokenPipe || errno == noData)
}
