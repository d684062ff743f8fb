// Package screen writes the commands' text output. It wraps text to the terminal's width, and uses colour only on a
// terminal. It escapes control characters, because names and messages come from the cluster and cannot be trusted.
package screen

import (
	"bufio"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/term"
)

// usualWidth is the line width when the output is not a terminal. mostWidth caps the width on a wide terminal.
const (
	usualWidth = 80
	mostWidth  = 120
)

// Style is the parameter of an ANSI escape sequence that sets colour or weight.
type Style string

// The styles.
const (
	Plain  Style = ""
	Bold   Style = "1"
	Faint  Style = "2"
	Red    Style = "31"
	Green  Style = "32"
	Yellow Style = "33"
)

// Span is text in one style.
type Span struct {
	Style Style
	Text  string
}

// Of returns the text in this style.
func (s Style) Of(text string) Span { return Span{s, text} }

// Screen writes buffered lines of text. Its methods return no error; Flush returns the first one.
type Screen struct {
	out    *bufio.Writer
	width  int
	colour bool
}

// New returns a Screen whose width and use of colour depend on whether out is a terminal.
func New(out io.Writer) *Screen {
	width, isTerminal := measure(out)
	return &Screen{out: bufio.NewWriter(out), width: width, colour: isTerminal && os.Getenv("NO_COLOR") == ""}
}

func measure(out io.Writer) (width int, isTerminal bool) {
	file, ok := out.(*os.File)
	if !ok || !term.IsTerminal(int(file.Fd())) || os.Getenv("TERM") == "dumb" {
		return usualWidth, false
	}
	if width, _, err := term.GetSize(int(file.Fd())); err == nil && width > 0 {
		return min(width, mostWidth), true
	}
	return usualWidth, true
}

// Flush writes what is buffered.
func (s *Screen) Flush() error { return s.out.Flush() }

// Blank writes an empty line.
func (s *Screen) Blank() { s.line("") }

// Heading starts a section, after an empty line.
func (s *Screen) Heading(text string) {
	s.Blank()
	s.Say(0, Bold.Of(text))
}

// Text writes a plain paragraph.
func (s *Screen) Text(indent int, text string) { s.Say(indent, Plain.Of(text)) }

// Say writes a paragraph in the span's style.
func (s *Screen) Say(indent int, text Span) { s.hang(strings.Repeat(" ", indent), indent, text) }

// Command writes a line that is not wrapped, so that it can be copied.
func (s *Screen) Command(indent int, text string) { s.line(strings.Repeat(" ", indent) + Escape(text)) }

// Item writes a label and then a paragraph, whose lines are all indented past the label.
func (s *Screen) Item(indent int, label Span, text string) {
	s.Table(indent, 1, []Span{label, Plain.Of(text)})
}

// Table writes rows in aligned columns, with gap spaces between them. The last cell of each row wraps in the remaining width.
func (s *Screen) Table(indent, gap int, rows ...[]Span) {
	var widths []int
	for _, row := range rows {
		for i, cell := range row[:len(row)-1] {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], length(Escape(cell.Text)))
		}
	}
	for _, row := range rows {
		lead, column := strings.Repeat(" ", indent), indent
		for i, cell := range row[:len(row)-1] {
			text := Escape(cell.Text)
			lead += s.paint(cell.Style, text) + strings.Repeat(" ", widths[i]-length(text)+gap)
			column += widths[i] + gap
		}
		s.hang(lead, column, row[len(row)-1])
	}
}

// Row returns cells in one style.
func Row(style Style, cells ...string) []Span {
	row := make([]Span, len(cells))
	for i, cell := range cells {
		row[i] = style.Of(cell)
	}
	return row
}

// hang writes lead and then the wrapped text. column is the printed width of lead, and the indent of the following lines.
func (s *Screen) hang(lead string, column int, text Span) {
	for _, line := range wrap(text.Text, s.width-column) {
		s.line(lead + s.paint(text.Style, line))
		lead = strings.Repeat(" ", column)
	}
}

func (s *Screen) paint(style Style, text string) string {
	if !s.colour || style == Plain || text == "" {
		return text
	}
	return "\x1b[" + string(style) + "m" + text + "\x1b[0m"
}

func (s *Screen) line(text string) {
	_, _ = s.out.WriteString(strings.TrimRight(text, " ") + "\n") // Flush returns the error again.
}

func length(text string) int { return utf8.RuneCountInString(text) }
