package podstatus

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"zonewise.dev/zonewise/internal/pending"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

func TestNamespacesTakeTurns(t *testing.T) {
	queue := &turns{names: map[string][]string{}}
	for _, pod := range []types.NamespacedName{{Namespace: "flood", Name: "1"}, {Namespace: "flood", Name: "2"}, {Namespace: "flood", Name: "3"}, {Namespace: "quiet", Name: "1"}} {
		queue.Push(pod)
	}
	var got []string
	for queue.Len() > 0 {
		got = append(got, queue.Pop().String())
	}
	if diff := cmp.Diff([]string{"flood/1", "quiet/1", "flood/2", "flood/3"}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestConditionsFor(t *testing.T) {
	const unschedulable, waiting = v1.PodReasonUnschedulable, v1alpha1.PodReasonWaitingForNode
	refused := func(reason string) *v1.PodCondition {
		return &v1.PodCondition{Type: v1.PodScheduled, Status: v1.ConditionFalse, Reason: reason, Message: "0/1 nodes"}
	}
	retry := pending.Attempt{Condition: refused(unschedulable)}
	for name, c := range map[string]struct {
		has     string
		attempt pending.Attempt
		covered bool
		// want is "" for no write.
		want string
	}{
		"a first failure, covered":      {"", retry, true, waiting},
		"a first failure, not covered":  {"", retry, false, unschedulable},
		"a retry changes nothing":       {waiting, retry, true, ""},
		"the request is gone":           {waiting, retry, false, unschedulable},
		"gone before a new leader came": {waiting, pending.Attempt{}, false, unschedulable},
		"a nominated pod":               {waiting, pending.Attempt{Condition: retry.Condition, Nominated: "a1"}, true, unschedulable},
		"an error is left standing":     {v1.PodReasonSchedulerError, pending.Attempt{}, true, ""},
	} {
		t.Run(name, func(t *testing.T) {
			pod, got := &v1.Pod{}, ""
			if c.has != "" {
				pod.Status.Conditions = []v1.PodCondition{*refused(c.has)}
			}
			if written := conditionsFor(pod, c.attempt, &Verdict{Covered: c.covered}); written != nil {
				got = written[0].Reason
			}
			if got != c.want {
				t.Errorf("wrote %q, want %q", got, c.want)
			}
		})
	}
}
