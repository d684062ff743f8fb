package screen

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"
)

// onTerminal returns what a real terminal of 20 columns receives.
func onTerminal(t *testing.T, write func(*os.File) error) string {
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer master.Close()
	fd := int(master.Fd())
	number, err := unix.IoctlGetInt(fd, unix.TIOCGPTN)
	if err := errors.Join(err, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0), unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Col: 20})); err != nil {
		t.Fatal(err)
	}
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(write(terminal), terminal.Close()); err != nil {
		t.Fatal(err)
	}
	received, _ := io.ReadAll(master) // It ends with EIO, once the terminal is closed.
	return strings.ReplaceAll(string(received), "\r\n", "\n")
}

func TestTerminal(t *testing.T) {
	say := func(out *os.File) error {
		s := New(out)
		s.Say(0, Red.Of("twenty columns are not many"))
		return s.Flush()
	}
	progress := func(out *os.File) error {
		now := time.Now()
		p := NewProgress(out, func() time.Time { now = now.Add(time.Second); return now })
		p.Step("pods", 500)
		p.Done()
		return nil
	}
	for name, tc := range map[string]struct {
		write         func(*os.File) error
		noColor, want string
	}{
		"colour":   {say, "", "\x1b[31mtwenty columns are\x1b[0m\n\x1b[31mnot many\x1b[0m\n"},
		"NO_COLOR": {say, "1", "twenty columns are\nnot many\n"},
		"progress": {progress, "", "\r\x1b[KReading pods: 500 o\r\x1b[K"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("TERM", "xterm")
			t.Setenv("NO_COLOR", tc.noColor)
			if diff := cmp.Diff(tc.want, onTerminal(t, tc.write)); diff != "" {
				t.Error(diff)
			}
		})
	}
}
