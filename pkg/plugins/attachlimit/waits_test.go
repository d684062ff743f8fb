package attachlimit

import (
	"testing"
	"time"

	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestWaits(t *testing.T) {
	type attempt struct {
		second    int64
		node      string
		nominated bool
	}
	for name, tc := range map[string]struct {
		attempts    []attempt
		second      int64
		wantRunning string
		wantInVain  bool
	}{
		"no wait":                             {},
		"within the minute":                   {attempts: []attempt{{0, "a", true}}, second: 59, wantRunning: "a"},
		"the victims' disks stay":             {attempts: []attempt{{0, "a", true}}, second: 60, wantInVain: true},
		"another disk stays":                  {attempts: []attempt{{0, "a", false}}, second: 60},
		"a retry does not prolong the wait":   {attempts: []attempt{{0, "a", false}, {50, "a", false}, {60, "a", false}}, second: 60},
		"nor does losing the nomination":      {attempts: []attempt{{0, "a", true}, {50, "a", true}, {61, "a", false}}, second: 61, wantInVain: true},
		"victims get a minute of their own":   {attempts: []attempt{{0, "a", false}, {61, "a", true}}, second: 120, wantRunning: "a"},
		"another node gets a minute, as well": {attempts: []attempt{{0, "a", true}, {61, "b", true}}, second: 120, wantRunning: "b", wantInVain: true},
	} {
		t.Run(name, func(t *testing.T) {
			w, now := waits{}, time.Unix(tc.second, 0)
			for _, a := range tc.attempts {
				w.start(a.node, a.nominated, time.Unix(a.second, 0))
			}
			if running, inVain := w.running(now), w.evictedInVain("a", now); running != tc.wantRunning || inVain != tc.wantInVain {
				t.Errorf("waits for %q, evicted in vain on a: %t; want %q and %t", running, inVain, tc.wantRunning, tc.wantInVain)
			}
		})
	}
}

func TestHasStuckDetach(t *testing.T) {
	now := time.Now()
	for name, tc := range map[string]struct {
		deleted *metav1.Time
		want    bool
	}{
		"not deleted":          {nil, false},
		"just deleted":         {&metav1.Time{Time: now.Add(-59 * time.Second)}, false},
		"deleted a minute ago": {&metav1.Time{Time: now.Add(-time.Minute)}, true},
	} {
		attachments := []*storagev1.VolumeAttachment{{}, {ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: tc.deleted}}}
		if got := hasStuckDetach(attachments, now); got != tc.want {
			t.Errorf("%s: got %t, want %t", name, got, tc.want)
		}
	}
}
