package rig

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
)

// Process is a program that runs beside a cluster, and ends with it at the latest. Its methods are safe for concurrent use.
type Process struct {
	// Log is the path of the file that takes its output, across restarts.
	Log string
	// URL is where a scheduler started with Serve answers.
	URL string

	program   string
	args, env []string
	pidFile   string

	mu  sync.Mutex
	run *run
}

// A run is one life of a Process. Its status is set before done is closed.
type run struct {
	process *os.Process
	done    chan struct{}
	status  int
}

// Spawn starts a program with the given NAME=value entries added to a bare environment.
func (c *Cluster) Spawn(program string, env []string, args ...string) (*Process, error) {
	if err := checkBuilt(program); err != nil {
		return nil, err
	}
	log, err := os.CreateTemp(c.logs, filepath.Base(program)+"-*.log")
	if err != nil {
		return nil, err
	}
	if err := log.Close(); err != nil {
		return nil, err
	}
	p := &Process{
		Log: log.Name(), program: program, args: args, env: append(c.environ(), env...),
		pidFile: c.reaper.pidFile(filepath.Base(log.Name())),
	}
	if err := p.start(); err != nil {
		return nil, err
	}
	return p, nil
}

// environ holds none of the caller's credentials, and lets a program find none.
func (c *Cluster) environ() []string {
	return []string{"PATH=" + os.Getenv("PATH"), "HOME=" + c.Dir, "KUBECONFIG=" + c.Kubeconfig, "AWS_EC2_METADATA_DISABLED=true", c.raceOptions()}
}

func (p *Process) start() error {
	log, err := os.OpenFile(p.Log, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	cmd := exec.Command(p.program, p.args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = p.env, log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := errors.Join(cmd.Start(), log.Close()); err != nil {
		return err
	}
	r := &run{process: cmd.Process, done: make(chan struct{})}
	p.mu.Lock()
	p.run = r
	p.mu.Unlock()
	err = os.WriteFile(p.pidFile, []byte(strconv.Itoa(cmd.Process.Pid)), 0o600)
	go func() {
		defer close(r.done)
		_ = cmd.Wait() // The status says how it ended.
		r.status = cmd.ProcessState.ExitCode()
		_ = os.Remove(p.pidFile) // The whole directory may have gone.
	}()
	if err != nil {
		p.Kill()
	}
	return err
}

func (p *Process) current() *run {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.run
}

// PID changes with each restart.
func (p *Process) PID() int { return p.current().process.Pid }

// Signal sends a signal, such as SIGTERM, SIGSTOP or SIGCONT.
func (p *Process) Signal(signal os.Signal) error { return p.current().process.Signal(signal) }

// Kill ends the process with SIGKILL, if it still runs, and waits until it has gone.
func (p *Process) Kill() {
	r := p.current()
	_ = r.process.Kill() // It fails only if the process has ended.
	<-r.done
}

// Restart kills the process, if it still runs, and starts it again with the same arguments.
func (p *Process) Restart() error {
	p.Kill()
	return p.start()
}

// Exited reports whether the process has ended, and with which status: -1 if by a signal.
func (p *Process) Exited() (status int, exited bool) {
	r := p.current()
	select {
	case <-r.done:
		return r.status, true
	default:
		return 0, false
	}
}

// Wait returns the exit status once the process has ended, and an error if it outlasts Patience.
func (p *Process) Wait(ctx context.Context) (status int, err error) {
	err = Eventually(ctx, func() error {
		var exited bool
		if status, exited = p.Exited(); !exited {
			return fmt.Errorf("%s still runs", filepath.Base(p.program))
		}
		return nil
	})
	return status, err
}

// Output returns all that the process has written.
func (p *Process) Output() string { return readLog(p.Log) }

// Tail returns the last lines of Output.
func (p *Process) Tail(lines int) string { return tail(p.Log, lines) }

func readLog(path string) string {
	text, err := os.ReadFile(path)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

func tail(path string, n int) string {
	lines := strings.Split(strings.TrimSpace(readLog(path)), "\n")
	return strings.Join(lines[max(0, len(lines)-n):], "\n")
}

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	Status         int
}

// Exec runs a program of bin/ to its end, in the repository's root and with
// the administrator's $KUBECONFIG. A status other than zero is not an error.
func (c *Cluster) Exec(ctx context.Context, name string, args ...string) (Result, error) {
	if err := checkBuilt(c.Bin(name)); err != nil {
		return Result{}, err
	}
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, c.Bin(name), args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = c.root, c.environ(), &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		return Result{}, err
	}
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), Status: cmd.ProcessState.ExitCode()}, ctx.Err()
}

// Kubectl returns what kubectl printed, or an error with its complaint.
func (c *Cluster) Kubectl(ctx context.Context, args ...string) (string, error) {
	result, err := c.Exec(ctx, "kubectl", args...)
	if err == nil && result.Status != 0 {
		err = fmt.Errorf("kubectl %s: %s", strings.Join(args, " "), strings.TrimSpace(result.Stderr))
	}
	return result.Stdout, err
}
