//go:build unix

package process

import (
	"context"
	"errors"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// EBADF is what a child gets when it moves a descriptor past the limit.
var shortages = []error{unix.EMFILE, unix.ENFILE, unix.EBADF, unix.EAGAIN}

// startWhenAble waits for another job to end if the system is out of
// descriptors or processes. Failing would use up the whole list in moments.
func (r *Runner) startWhenAble(ctx context.Context, j *job, path string, args []string) error {
	for {
		err := r.start(j, path, args)
		if !slices.Contains(shortages, err) {
			return err
		}
		r.starting.Lock() // jobs that are starting hold descriptors too
		r.mu.Lock()
		if r.left == nil {
			r.left = make(chan struct{})
		}
		left, alone := r.left, len(r.running) == 0
		r.mu.Unlock()
		if alone { // the last may have left just now
			err = r.startLocked(j, path, args)
		}
		r.starting.Unlock()
		if alone {
			return err
		}
		select {
		case <-left:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (r *Runner) start(j *job, path string, args []string) error {
	r.starting.RLock()
	defer r.starting.RUnlock()
	return r.startLocked(j, path, args)
}

func (r *Runner) startLocked(j *job, path string, args []string) error {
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
	if r.left != nil {
		close(r.left)
		r.left = nil
	}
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
		return cannotRun(name, errors.New("it or the interpreter on its #! line is missing, or that line has a Windows ending"))
	case errors.Is(err, unix.ENOEXEC), errors.Is(err, unix.EACCES):
		return cannotRun(name, err)
	}
	return cannotStart(name, err)
}
