package main

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/mitchellh/go-wordwrap"
	"golang.org/x/term"
)

const width = 79

// A screen prints text that fits 80 columns. On a terminal, progress is one line that later output replaces.
type screen struct {
	out        io.Writer
	terminal   bool
	inProgress bool
}

func newScreen(out *os.File) *screen {
	return &screen{out: out, terminal: term.IsTerminal(int(out.Fd()))}
}

// progress says what is being waited for. The empty string takes that back.
func (s *screen) progress(doing string) {
	if s.inProgress {
		fmt.Fprint(s.out, "\r\x1b[K")
	}
	s.inProgress = s.terminal && doing != ""
	switch {
	case s.inProgress:
		fmt.Fprintf(s.out, "%.*s", width, "  ... "+doing)
	case doing != "":
		fmt.Fprintf(s.out, "%.*s\n", width, "  ... "+doing)
	}
}

func (s *screen) line(text string) {
	s.progress("")
	fmt.Fprintln(s.out, strings.TrimRight(text, " "))
}

func (s *screen) paragraph(indent, text string) {
	for line := range strings.SplitSeq(wordwrap.WrapString(text, uint(width-len(indent))), "\n") {
		s.line(indent + line)
	}
}
