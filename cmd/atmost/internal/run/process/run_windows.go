package process

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os/exec"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

// A Runner runs commands, each in a job object of its own and with nothing on standard input.
type Runner struct{}

// NewRunner returns a Runner, which must be closed.
func NewRunner() (*Runner, error) { return &Runner{}, nil }

// Close does nothing: a job that is still running ends with this process.
func (*Runner) Close() {}

// Run runs the program at path until it has exited and its output has ended,
// which a process that it left in the background may delay.
//
// If ctx ends or a writer fails, Run ends the process and all its descendants,
// and returns that cause. exit is nil only if the process never started.
func (*Runner) Run(ctx context.Context, path string, args []string, stdout, stderr io.Writer) (exit *Exit, err error) {
	if err := cmp.Or(context.Cause(ctx), checkBatchFile(path, args[1:])); err != nil {
		return nil, err
	}
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, cannotStart(args[0], err)
	}
	defer windows.CloseHandle(job) //nolint:errcheck // it is open

	cmd := &exec.Cmd{Path: path, Args: args, Stdout: endingWriter{stdout, end}, Stderr: endingWriter{stderr, end}}
	// Its own group keeps Ctrl-C from it. It is suspended so that it starts nothing before it is in the job.
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP | windows.CREATE_SUSPENDED}
	if isMSYS(path) {
		cmd.SysProcAttr.CmdLine = msysCommandLine(args)
	}
	if err := cmd.Start(); errors.Is(err, windows.ERROR_BAD_EXE_FORMAT) {
		return nil, cannotRun(args[0], err)
	} else if err != nil {
		return nil, cannotStart(args[0], err)
	}
	if err := adopt(job, cmd.Process.Pid); err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		return nil, cannotStart(args[0], err)
	}

	ended := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		_ = windows.TerminateJobObject(job, 1) // closing the job would do it too
		close(ended)
	})
	if err = cmd.Wait(); cmd.ProcessState != nil {
		exit = &Exit{Code: cmd.ProcessState.ExitCode()}
		err = cmp.Or(exit.err(), err)
	}
	if !stop() {
		<-ended
		return exit, context.Cause(ctx)
	}
	_ = setLimits(job, 0) // what a finished job leaves in the background may stay
	return exit, err
}

var resumeProcess = windows.NewLazySystemDLL("ntdll.dll").NewProc("NtResumeProcess")

// adopt puts a suspended process in job, which ends it if this process dies, and lets it run.
func adopt(job windows.Handle, pid int) error {
	process, err := windows.OpenProcess(windows.PROCESS_SET_QUOTA|windows.PROCESS_TERMINATE|windows.PROCESS_SUSPEND_RESUME, false, uint32(pid))
	if err != nil {
		return err
	}
	defer windows.CloseHandle(process) //nolint:errcheck // it is open
	if err := cmp.Or(setLimits(job, windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE), windows.AssignProcessToJobObject(job, process)); err != nil {
		return err
	}
	if status, _, _ := resumeProcess.Call(uintptr(process)); status != 0 {
		return windows.NTStatus(status)
	}
	return nil
}

func setLimits(job windows.Handle, flags uint32) error {
	var info windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	info.BasicLimitInformation.LimitFlags = flags
	_, err := windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation, uintptr(unsafe.Pointer(&info)), uint32(unsafe.Sizeof(info)))
	return err
}

// An endingWriter ends the job when a write fails.
type endingWriter struct {
	w   io.Writer
	end context.CancelCauseFunc
}

func (e endingWriter) Write(p []byte) (int, error) {
	n, err := e.w.Write(p)
	if err != nil {
		e.end(err)
	}
	return n, err
}
