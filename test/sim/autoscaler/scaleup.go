package autoscaler

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"zonewise.dev/zonewise/test/sim"
)

// An option is what growing one group would achieve.
type option struct {
	group   sim.Group
	nodes   int
	helped  []*v1.Pod
	refused map[types.UID]string
}

// scaleUp grows at most one group, as the real one does in a loop.
func (m *Model) scaleUp(ctx context.Context, s *scan, pods []*v1.Pod) (tried bool, err error) {
	var best option
	var options []option
	for _, group := range s.groups {
		o := m.estimate(ctx, s, group, pods)
		if options = append(options, o); len(o.helped) > len(best.helped) {
			best = o
		}
	}
	if best.nodes > 0 {
		return true, m.grow(ctx, &best, s.sizes[best.group.Name])
	}
	for _, pod := range pods {
		tally := map[string]int{}
		for _, o := range options {
			tally[o.refused[pod.UID]]++
		}
		var reasons []string
		for _, reason := range slices.Sorted(maps.Keys(tally)) {
			reasons = append(reasons, fmt.Sprintf("%d %s", tally[reason], reason))
		}
		err = errors.Join(err, m.tell(ctx, pod, EventNotTriggerScaleUp, "pod didn't trigger scale-up: "+strings.Join(reasons, ", ")))
	}
	return false, err
}

// estimate packs the pods, first fit, onto as few copies of the group's template as it can.
func (m *Model) estimate(ctx context.Context, s *scan, group sim.Group, pods []*v1.Pod) option {
	o := option{group: group, refused: map[types.UID]string{}}
	l, existing := s.fork(), len(s.nodes)
	for _, pod := range pods {
		var err error
		switch {
		case m.now < m.backoffUntil[group.Name]:
			err = errors.New("in backoff after failed scale-up")
		case m.rules.place(ctx, l, pod, l.nodes[existing:]) == nil:
		case s.sizes[group.Name]+o.nodes >= group.MaxSize:
			err = errors.New("max node group size reached")
		default:
			node := s.fresh(group.Name, fmt.Sprintf("template-%s-%d", group.Name, o.nodes))
			l.nodes = append(l.nodes, node)
			if err = m.rules.place(ctx, l, pod, []*v1.Node{node}); err == nil {
				o.nodes++
			}
			l.nodes = l.nodes[:existing+o.nodes]
		}
		if err != nil {
			o.refused[pod.UID] = err.Error()
		} else {
			o.helped = append(o.helped, pod)
		}
	}
	return o
}

func (m *Model) grow(ctx context.Context, o *option, size int) (err error) {
	reason := EventTriggeredScaleUp
	message := fmt.Sprintf("pod triggered scale-up: [{%s %d->%d (max: %d)}]", o.group.Name, size, size+o.nodes, o.group.MaxSize)
	for range o.nodes {
		if _, refused := m.cloud.Grow(o.group.Name); refused != nil {
			m.backoffUntil[o.group.Name] = m.now + backoffTime
			reason, message = EventFailedScaleUp, refused.Error()
			break
		}
		m.addedUntil = m.now + delayAfterAdd
	}
	for _, pod := range o.helped {
		err = errors.Join(err, m.tell(ctx, pod, reason, message))
	}
	return err
}

// tell reports an event on a pod, unless it repeats the last one.
func (m *Model) tell(ctx context.Context, pod *v1.Pod, reason, message string) error {
	if m.told[pod.UID] == message {
		return nil
	}
	now := metav1.Now()
	_, err := m.kube.CoreV1().Events(pod.Namespace).Create(ctx, &v1.Event{
		ObjectMeta:     metav1.ObjectMeta{GenerateName: pod.Name + "-"},
		InvolvedObject: v1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Type:           v1.EventTypeNormal, Reason: reason, Message: message,
		Source: v1.EventSource{Component: "cluster-autoscaler"}, Count: 1, FirstTimestamp: now, LastTimestamp: now,
	}, metav1.CreateOptions{})
	if err == nil {
		m.told[pod.UID] = message
	}
	return err
}
