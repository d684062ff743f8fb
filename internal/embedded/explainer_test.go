package embedded

import (
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAPodThatAnotherPluginRejectsIsNotActivatedForEver(t *testing.T) {
	activated, pods := 0, []*v1.Pod{{ObjectMeta: metav1.ObjectMeta{UID: "over-quota"}}}
	e := &explainer{activate: func(pods ...*v1.Pod) { activated += len(pods) }}
	for _, want := range []int{maxActivations, 2 * maxActivations} {
		for range 10 {
			e.activateSparingly(pods)
		}
		if activated != want {
			t.Fatalf("the pod was activated %d times, want %d", activated, want)
		}
		// It stops fitting for a while, and so starts afresh.
		e.activateSparingly(nil)
	}
}
