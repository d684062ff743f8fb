package screen

import (
	"fmt"
	"io"
	"sync"
	"time"
)

// Progress shows what a slow command is doing. It prints nothing for a command that finishes quickly.
type Progress struct {
	out        io.Writer
	width      int
	isTerminal bool
	now        func() time.Time
	last       time.Time
	shown      bool
}

// NewProgress returns a Progress that writes to out. On a terminal it rewrites a single
// line. Otherwise it adds a line every ten seconds.
func NewProgress(out io.Writer, now func() time.Time) *Progress {
	width, isTerminal := measure(out)
	return &Progress{out: out, width: width, isTerminal: isTerminal, now: now, last: now()}
}

func (p *Progress) interval() time.Duration {
	if p.isTerminal {
		return 250 * time.Millisecond
	}
	return 10 * time.Second
}

// Step reports how many objects have been read from a source.
func (p *Progress) Step(source string, objects int) {
	if now := p.now(); now.Sub(p.last) >= p.interval() {
		p.last = now
		p.show(fmt.Sprintf("Reading %s: %s", source, Count(objects, "object")))
	}
}

// During runs work, which has no steps to count, and shows the elapsed time meanwhile. work must not use the Progress.
func (p *Progress) During(doing string, work func()) {
	start, ticks, ended := p.now(), time.Tick(p.interval()), make(chan struct{})
	var reporter sync.WaitGroup
	reporter.Go(func() {
		defer p.Done()
		for {
			select {
			case <-ticks:
				p.show(fmt.Sprintf("%s: %s", doing, p.now().Sub(start).Truncate(time.Second)))
			case <-ended:
				return
			}
		}
	})
	work()
	close(ended)
	reporter.Wait()
}

func (p *Progress) show(text string) {
	if p.shown = p.isTerminal; p.shown {
		fmt.Fprintf(p.out, "\r\x1b[K%.*s", p.width-1, Escape(text))
	} else {
		fmt.Fprintln(p.out, Escape(text))
	}
}

// Done erases the progress line, if it is on a terminal.
func (p *Progress) Done() {
	if p.shown {
		fmt.Fprint(p.out, "\r\x1b[K")
	}
	p.shown = false
}
