package screen

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Escape replaces control characters, and characters that change the direction of text, by
// \uXXXX. That is JSON's own escape, so escaped JSON still decodes to the same values.
func Escape(text string) string {
	var b strings.Builder
	for _, r := range text { // A byte that is not UTF-8 becomes U+FFFD.
		if unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			fmt.Fprintf(&b, `\u%04x`, r)
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// EscapeLines is like Escape, but keeps newlines.
func EscapeLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = Escape(line)
	}
	return strings.Join(lines, "\n")
}

// OneLine joins a message's lines, and escapes it.
func OneLine(text string) string { return Escape(strings.Join(strings.Fields(text), " ")) }

// Sentence turns a clause into a sentence, with a capital letter and a final period.
func Sentence(clause string) string {
	first, size := utf8.DecodeRuneInString(clause)
	if size == 0 {
		return ""
	}
	return string(unicode.ToUpper(first)) + strings.TrimRight(clause[size:], ". ") + "."
}

// Count formats a number and a noun, as in "1 node" or "2 nodes". The noun's plural must be formed by adding s.
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Some lists the first few names, and counts the rest.
func Some(names []string) string {
	const most = 4
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most-1], ", "), len(names)-most+1)
}

// Bytes rounds a size to a binary unit, as in 1.5Ti.
func Bytes(size int64) string {
	value, unit := float64(size), ""
	for _, larger := range []string{"Ki", "Mi", "Gi", "Ti", "Pi", "Ei"} {
		if value >= 1024 {
			value, unit = value/1024, larger
		}
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", value), ".0") + unit
}

// Bar draws used/most as a bar of ten characters. The bar is empty only if nothing is used, and full only if everything is.
func Bar(used, most int64) string {
	const cells = 10
	filled := 0
	switch {
	case used > 0 && used >= most:
		filled = cells
	case used > 0:
		filled = min(max(int(cells*float64(used)/float64(most)), 1), cells-1)
	}
	return strings.Repeat("#", filled) + strings.Repeat(".", cells-filled)
}

// wrap escapes the text and breaks it into one or more lines of the given width. It never
// splits a word, which may be a name that the user wants to copy.
func wrap(text string, width int) []string {
	lines := []string{""}
	for _, word := range strings.Fields(OneLine(text)) {
		switch last := &lines[len(lines)-1]; {
		case *last == "":
			*last = word
		case length(*last)+1+length(word) <= width:
			*last += " " + word
		default:
			lines = append(lines, word)
		}
	}
	return lines
}

// Comment returns the text as the lines of a YAML comment.
func Comment(indent int, text string) string {
	var b strings.Builder
	lead := strings.Repeat(" ", indent) + "# "
	for _, line := range wrap(text, usualWidth-len(lead)) {
		b.WriteString(lead + line + "\n")
	}
	return b.String()
}
