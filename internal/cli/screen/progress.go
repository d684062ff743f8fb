package screen

import (
	"fmt"
	"io"
	"time"
)

// Progress tells what a slow command is doing. A quick one says nothing.
type Progress struct {
	out        io.Writer
	width      int
	isTerminal bool
	now        func() time.Time
	last       time.Time
	shown      bool
}

// NewProgress returns a Progress that rewrites one line on a terminal, and elsewhere adds one now and then.
func NewProgress(out io.Writer, now func() time.Time) *Progress {
	width, isTerminal := measure(out)
	return &Progress{out: out, width: width, isTerminal: isTerminal, now: now, last: now()}
}

// Step reports how many objects have been read from a source.
func (p *Progress) Step(source string, objects int) {
	interval := 10 * time.Second
	if p.isTerminal {
		interval = 250 * time.Millisecond
	}
	now := p.now()
	if now.Sub(p.last) < interval {
		return
	}
	p.last = now
	text := Escape(fmt.Sprintf("Reading %s: %s", source, Count(objects, "object")))
	if p.shown = p.isTerminal; p.shown {
		fmt.Fprintf(p.out, "\r\x1b[K%.*s", p.width-1, text)
	} else {
		fmt.Fprintln(p.out, text)
	}
}

// Done takes the line off a terminal.
func (p *Progress) Done() {
	if p.shown {
		fmt.Fprint(p.out, "\r\x1b[K")
	}
	p.shown = false
}
