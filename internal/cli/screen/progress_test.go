package screen

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestProgressDuringWork(t *testing.T) {
	for lasts, want := range map[time.Duration]string{time.Second: "", 25 * time.Second: "Analysing: 10s\nAnalysing: 20s\n"} {
		synctest.Test(t, func(t *testing.T) {
			var out strings.Builder
			NewProgress(&out, time.Now).During("Analysing", func() { time.Sleep(lasts) })
			if diff := cmp.Diff(want, out.String()); diff != "" {
				t.Error(diff)
			}
		})
	}
}
