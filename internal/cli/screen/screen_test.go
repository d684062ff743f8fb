package screen

import (
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"zonewise.dev/zonewise/test/fixture/seeded"
)

func TestWrappingKeepsEveryWordWithinTheWidth(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) bool {
		words := rapid.SliceOfN(rapid.StringMatching(`[a-zé/-]{1,40}`), rapid.IntRange(0, 40).Draw(t, "least words"), -1).Draw(t, "words")
		var out strings.Builder
		s := New(&out)
		s.Item(rapid.IntRange(0, 20).Draw(t, "indent"), Red.Of("Cure:"), strings.Join(words, " "))
		if err := s.Flush(); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(append([]string{"Cure:"}, words...), strings.Fields(out.String())); diff != "" {
			t.Error(diff)
		}
		for line := range strings.SplitSeq(out.String(), "\n") {
			if length(line) > usualWidth {
				t.Errorf("too wide: %q", line)
			}
		}
		return strings.Count(out.String(), "\n") > 1
	})
}

func TestNoBytesBecomeAControlCharacter(t *testing.T) {
	isClean := func(text string) bool {
		return !strings.ContainsFunc(text, unicode.IsControl) && strings.ToValidUTF8(text, "") == text
	}
	seeded.Check(t, func(t *rapid.T) bool {
		text := string(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes")) + rapid.String().Draw(t, "runes")
		if got := OneLine(text); !isClean(got) {
			t.Errorf("got %q", got)
		}
		return !isClean(text)
	})
}

func TestFigures(t *testing.T) {
	want := []string{"..........", "#.........", "#########.", "##########", "##########", "0", "1023", "1.5Ti", "a, b, c and 2 more"}
	got := []string{Bar(0, 0), Bar(1, 1000), Bar(999, 1000), Bar(8, 8), Bar(1, 0), Bytes(0), Bytes(1023), Bytes(3 << 39), Some(strings.Fields("a b c d e"))}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestProgressInAPipeIsALineNowAndThen(t *testing.T) {
	var out strings.Builder
	now := time.Now()
	p := NewProgress(&out, func() time.Time { return now })
	for second := 1; second <= 25; second++ {
		now = now.Add(time.Second)
		p.Step("pods", second)
	}
	p.Done()
	if diff := cmp.Diff("Reading pods: 10 objects\nReading pods: 20 objects\n", out.String()); diff != "" {
		t.Error(diff)
	}
}
