package autoscaler

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"zonewise.dev/zonewise/test/sim"
)

// An option is what growing one group would achieve.
type option struct {
	group   sim.Group
	nodes   int
	helped  []*v1.Pod
	refused map[types.UID]refusal
}

// scaleUp grows at most one group, as the real one does in a loop. A group at its maximum size or in backoff
// leaves the pods to the others. Only in a loop in which none can grow are the pods told so.
func (m *Model) scaleUp(ctx context.Context, s *scan, pods []*v1.Pod) (tried bool, err error) {
	var options []option
	for _, group := range s.groups {
		options = append(options, m.estimate(ctx, s, group, pods))
	}
	if useful := slices.DeleteFunc(slices.Clone(options), func(o option) bool { return o.nodes == 0 }); len(useful) > 0 {
		best := m.expand(s, useful)
		return true, m.grow(ctx, &best, s.sizes[best.group.Name])
	}
	for _, pod := range pods {
		tally := map[string]int{}
		for _, o := range options {
			for _, reason := range o.refused[pod.UID] {
				tally[reason]++
			}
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
	o := option{group: group, refused: map[types.UID]refusal{}}
	l, existing := s.fork(), len(s.nodes)
	for _, pod := range pods {
		var refused refusal
		switch {
		case m.rules.place(ctx, l, pod, l.nodes[existing:]) == nil:
		case s.sizes[group.Name]+o.nodes >= group.MaxSize:
			refused = refusal{"max node group size reached"}
		case m.now < m.backoffUntil[group.Name]:
			refused = refusal{"in backoff after failed scale-up"}
		default:
			larger := l.fork()
			node := m.addNode(ctx, s, larger, group.Name, fmt.Sprintf("template-%s-%d", group.Name, o.nodes))
			if refused = m.rules.place(ctx, larger, pod, []*v1.Node{node}); refused == nil {
				l = larger
				o.nodes++
			}
		}
		if refused != nil {
			o.refused[pod.UID] = refused
		} else {
			o.helped = append(o.helped, pod)
		}
	}
	return o
}

// grow tells the pods nothing if the cloud refuses. They hear of the backoff in the next loop, unless another group helps them.
func (m *Model) grow(ctx context.Context, o *option, size int) (err error) {
	if refused := m.increaseSize(o.group.Name, o.nodes); refused != nil {
		m.backoffUntil[o.group.Name] = m.now + backoffTime
	} else {
		m.addedUntil, m.expectedUntil[o.group.Name] = m.now+delayAfterAdd, m.now+maxProvisionTime
		message := fmt.Sprintf("pod triggered scale-up: [{%s %d->%d (max: %d)}]", o.group.Name, size, size+o.nodes, o.group.MaxSize)
		for _, pod := range o.helped {
			err = errors.Join(err, m.tell(ctx, pod, EventTriggeredScaleUp, message))
		}
	}
	return err
}
