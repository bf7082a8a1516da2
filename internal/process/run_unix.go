//go:build unix

package process

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
)

// markName is in every job's environment with a value of its own. It finds the
// descendants that have left both the job's process group and their parent.
const markName = "ATMOST_JOB"

// A Runner runs commands, each in a process group of its own and with nothing
// on standard input. It does once what os/exec would do for each of them.
type Runner struct {
	env      []string
	null     *os.File
	table    table
	guard    *guard
	starting sync.RWMutex // read-held from a fork until the job is in running
	unwatch  func()

	mu      sync.Mutex
	running map[*job]struct{}
}

// NewRunner returns a Runner, which must be closed.
func NewRunner() (*Runner, error) {
	null, err := os.Open(os.DevNull)
	if err != nil {
		return nil, err
	}
	debug.SetMaxThreads(1 << 20) // a running job has one
	r := &Runner{null: null, guard: startGuard(), running: map[*job]struct{}{}}
	r.env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, markName+"=") })
	r.unwatch = r.watchSuspend()
	return r, nil
}

// Close kills any job that is still running.
func (r *Runner) Close() {
	r.starting.Lock()
	defer r.starting.Unlock()
	for _, t := range r.trees() {
		t.signal(unix.SIGKILL)
	}
	r.unwatch()
	r.guard.close()
	r.null.Close()
}

// Run runs the program at path until it has exited and its output has ended,
// which a process that it left in the background may delay.
//
// If ctx ends or a writer fails, Run ends the process and all its descendants,
// and returns that cause. exit is nil only if the process never started.
func (r *Runner) Run(ctx context.Context, path string, args []string, stdout, stderr io.Writer) (exit *Exit, err error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	// The parent-death signal comes when the forking thread exits, and a thread
	// exits when a goroutine that is locked to it does. So none other may have it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	j := &job{
		mark:    markName + "=" + self + "." + strconv.FormatUint(jobCount.Add(1), 10),
		table:   &r.table,
		writers: [2]io.Writer{stdout, stderr},
	}
	if err := r.start(j, path, args); err != nil {
		return nil, startError(args[0], err)
	}
	defer r.forget(j)
	defer r.guard.remove(r.guard.add(j.pid))
	return j.wait(ctx)
}

var (
	self     = strconv.Itoa(os.Getpid())
	jobCount atomic.Uint64
)

func (r *Runner) start(j *job, path string, args []string) error {
	var out, errs [2]int
	if err := pipe(&out); err != nil {
		return err
	}
	defer unix.Close(out[1])
	if err := pipe(&errs); err != nil {
		unix.Close(out[0])
		return err
	}
	defer unix.Close(errs[1])
	j.pipes = [2]unix.PollFd{{Fd: int32(out[0]), Events: unix.POLLIN}, {Fd: int32(errs[0]), Events: unix.POLLIN}}

	r.starting.RLock()
	defer r.starting.RUnlock()
	attr := &syscall.ProcAttr{
		Env:   append(slices.Clip(r.env), j.mark),
		Files: []uintptr{r.null.Fd(), uintptr(out[1]), uintptr(errs[1])},
	}
	pid, err := forkExec(path, args, attr)
	if errors.Is(err, unix.ENOEXEC) && isText(path) { // a script without #!, which shells and xargs give to sh
		pid, err = forkExec("/bin/sh", append([]string{"sh", "--", path}, args[1:]...), attr)
	}
	if err != nil {
		j.closePipes()
		return err
	}
	j.pid = pid
	r.mu.Lock()
	defer r.mu.Unlock()
	r.running[j] = struct{}{}
	return nil
}

func (r *Runner) forget(j *job) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.running, j)
}

func isText(path string) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	head := make([]byte, 80)
	n, _ := f.Read(head)
	return !slices.Contains(head[:n], 0)
}

func startError(name string, err error) error {
	switch {
	case errors.Is(err, unix.E2BIG):
		return errors.New("the arguments are too long for the system (Linux allows 131,071 bytes in one)")
	case errors.Is(err, unix.ENOENT):
		return fmt.Errorf("%w %q: it or the interpreter on its #! line is missing, or that line has a Windows ending", ErrCannotRun, name)
	case errors.Is(err, unix.ENOEXEC), errors.Is(err, unix.EACCES):
		return fmt.Errorf("%w %q: %w", ErrCannotRun, name, err)
	}
	return fmt.Errorf("cannot start %q: %w", name, err)
}
