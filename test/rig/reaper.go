package rig

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// A reaper is a shell that waits for its input to close, which also happens
// when this process is killed or panics. It then kills the processes that have
// a PID file in the cluster's directory, and removes the directory.
type reaper struct {
	dir   string
	shell *exec.Cmd
	input io.Closer
}

const reaperScript = `read -r _
for file in "$1"/*.pid; do kill -9 "$(cat "$file")"; done 2>/dev/null
rm -rf "$1" || { sleep 1; rm -rf "$1"; }`

func startReaper(dir string) (*reaper, error) {
	shell := exec.Command("/bin/sh", "-c", reaperScript, "reaper", dir)
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // out of the reach of Ctrl-C
	input, err := shell.StdinPipe()
	if err != nil {
		return nil, err
	}
	return &reaper{dir: dir, shell: shell, input: input}, shell.Start()
}

func (r *reaper) reap() error { return errors.Join(r.input.Close(), r.shell.Wait()) }

func (r *reaper) pidFile(name string) string { return filepath.Join(r.dir, name+".pid") }

// wrap returns a script that writes its PID file and becomes the program.
// envtest neither tells the PIDs of its processes nor ties them to their parent.
func (r *reaper) wrap(name, program string) (string, error) {
	if err := checkBuilt(program); err != nil {
		return "", err
	}
	quote := func(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }
	script := fmt.Sprintf("#!/bin/sh\necho $$ >%s || exit\nexec %s \"$@\"\n", quote(r.pidFile(name)), quote(program))
	path := filepath.Join(r.dir, name+".sh")
	return path, os.WriteFile(path, []byte(script), 0o700)
}

// kill ends a wrapped program, and waits until it has gone.
func (r *reaper) kill(ctx context.Context, name string) error {
	text, err := os.ReadFile(r.pidFile(name))
	if err != nil {
		return err
	}
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		return err
	}
	if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
		return err
	}
	return Eventually(ctx, Equal(name+" is alive", false, func() (bool, error) { return syscall.Kill(pid, 0) == nil, nil }))
}

func checkBuilt(program string) error {
	if _, err := os.Stat(program); err != nil {
		return fmt.Errorf("%w: run `make build control-plane`", err)
	}
	return nil
}
