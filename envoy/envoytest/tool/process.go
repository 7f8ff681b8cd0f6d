package tool

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"
	"time"
)

const (
	probeTimeout = time.Second
	probeEvery   = 10 * time.Millisecond
	// startStopTimeout is how long a server may take to start or to stop, on a busy machine.
	startStopTimeout = time.Minute
)

// errServersForbidden is nil unless the build tag "short" is set: see short.go.
var errServersForbidden error

// forking is held while a child is between its fork and its exec.
var forking sync.Mutex

// A Process is a server run as a child. Set the fields, then call Start; after
// Stop or Kill it can be started again. On Linux it dies with this process,
// however that ends. Its methods are safe to call from several goroutines.
type Process struct {
	Path string
	Args []string
	Env  []string // added to this process's environment
	Dir  string
	// LogFile gets stdout and stderr, across restarts.
	LogFile string
	// Ready is polled by Start until it holds. Nil means ready at once.
	Ready func() bool

	mu   sync.Mutex
	last *run
}

// run is one life of a Process.
type run struct {
	process *os.Process
	ended   chan struct{}
	err     error // set before ended is closed
}

// Start starts the server and waits until it is ready.
func (p *Process) Start() error {
	if errServersForbidden != nil {
		return errServersForbidden
	}
	r, err := p.spawn()
	if err != nil {
		return err
	}
	deadline := time.After(startStopTimeout)
	for p.Ready != nil && !p.Ready() {
		select {
		case <-r.ended:
			return p.failure("ended before it was ready", r.err)
		case <-deadline:
			p.Kill()
			return p.failure("was not ready in time", os.ErrDeadlineExceeded)
		case <-time.After(probeEvery):
		}
	}
	return nil
}

func (p *Process) spawn() (*run, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.last.alive() {
		return nil, fmt.Errorf("%s is already running", p.Path)
	}
	log, err := os.OpenFile(p.LogFile, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()

	cmd := exec.Command(p.Path, p.Args...)
	cmd.Env = append(os.Environ(), p.Env...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = p.Dir, log, log
	cmd.SysProcAttr = tiedToParent()

	r := &run{ended: make(chan struct{})}
	started := make(chan error)
	go func() {
		// Linux ties a child to the thread that forked it, so keep that thread alive.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		forking.Lock()
		err := cmd.Start()
		forking.Unlock()
		r.process = cmd.Process
		started <- err
		if err == nil {
			r.err = cmd.Wait()
			close(r.ended)
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	p.last = r
	return r, nil
}

func (r *run) alive() bool {
	if r == nil {
		return false
	}
	select {
	case <-r.ended:
		return false
	default:
		return true
	}
}

func (p *Process) current() *run {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.last
}

// Running reports whether the server has been started and has not ended. A frozen one is running.
func (p *Process) Running() bool { return p.current().alive() }

// Ended returns a channel that is closed when the run begun by the last Start ends.
func (p *Process) Ended() <-chan struct{} { return p.current().ended }

// PID returns the id of the running server, or 0.
func (p *Process) PID() int {
	if r := p.current(); r.alive() {
		return r.process.Pid
	}
	return 0
}

// Signal sends a signal to the running server.
func (p *Process) Signal(signal os.Signal) error {
	if r := p.current(); r.alive() {
		return r.process.Signal(signal)
	}
	return os.ErrProcessDone
}

// Freeze suspends the server: its sockets stay open, and nothing answers on them.
func (p *Process) Freeze() error {
	if err := p.Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	// Until the signal has reached every thread, one of them may still answer.
	for deadline := time.Now().Add(startStopTimeout); !suspended(p.PID()); time.Sleep(time.Millisecond) {
		if !p.Running() || time.Now().After(deadline) {
			return p.failure("did not freeze", os.ErrDeadlineExceeded)
		}
	}
	return nil
}

// Thaw lets a frozen server carry on.
func (p *Process) Thaw() error { return p.Signal(syscall.SIGCONT) }

// Kill ends the server at once, as a crash would, and waits until it is gone.
func (p *Process) Kill() {
	if r := p.current(); r.alive() {
		_ = r.process.Kill() // fails only if it has just ended
		<-r.ended
	}
}

// Stop ends the server with SIGTERM and waits for it. The error says that it
// ended badly, now or earlier, or had to be killed.
func (p *Process) Stop() error {
	r := p.current()
	if r == nil {
		return nil
	}
	_ = r.process.Signal(syscall.SIGTERM) // these fail only if it has ended
	_ = r.process.Signal(syscall.SIGCONT)
	select {
	case <-r.ended:
	case <-time.After(startStopTimeout):
		p.Kill()
		return p.failure("ignored SIGTERM", os.ErrDeadlineExceeded)
	}
	if r.err != nil && !signalled(r.err, syscall.SIGTERM) && !signalled(r.err, syscall.SIGKILL) {
		return p.failure("ended badly", r.err)
	}
	return nil
}

// Restart kills the server and starts it again with the same arguments.
func (p *Process) Restart() error {
	p.Kill()
	return p.Start()
}

// Log returns all that the server has printed.
func (p *Process) Log() string {
	text, err := os.ReadFile(p.LogFile)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

func (p *Process) failure(what string, cause error) error {
	const shown = 4096
	log := p.Log()
	if cause == nil {
		cause = os.ErrProcessDone
	}
	return fmt.Errorf("%s %s: %w\n%s", filepath.Base(p.Path), what, cause, log[max(0, len(log)-shown):])
}

func signalled(err error, signal syscall.Signal) bool {
	exit, ok := errors.AsType[*exec.ExitError](err)
	if !ok {
		return false
	}
	status, ok := exit.Sys().(syscall.WaitStatus)
	return ok && status.Signaled() && status.Signal() == signal
}
