package story

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/rig"
	"zonewise.dev/zonewise/test/sim"
)

// EventFailedScheduling is the reason of the event that any scheduler reports on a pod that it refuses.
const EventFailedScheduling = "FailedScheduling"

// Outcome is the state of a story, as read from the API server. It counts the pods and disks of the namespace "default".
type Outcome struct {
	// Each count is by zone. Bought nodes are those that were not there from the start.
	Nodes, Bought, Disks, Running map[string]int
	// Waiting pods have been refused by the scheduler. Hung ones are bound to a node that cannot attach their disk.
	Waiting, Hung []Stuck
	// Waited are running pods that a scheduler had refused.
	Waited []Stuck
	// Moving counts the pods that are none of these yet.
	Moving int
}

// Stuck is a pod that does not run, or did not at first.
type Stuck struct {
	Name string
	// Reason is that of its PodScheduled condition, or ContainerCreating.
	Reason string
	// Needs is its needed-zones annotation.
	Needs string
	// Ordinary is true of a pod for kube-scheduler.
	Ordinary bool
	// Told has the latest message of each reason among its events.
	Told map[string]string
}

type state struct {
	nodes   v1.NodeList
	pods    v1.PodList
	volumes v1.PersistentVolumeList
	events  v1.EventList
}

func (s *Stage) read(ctx context.Context) (*state, error) {
	st, api := &state{}, s.Cluster.Client
	return st, errors.Join(
		api.List(ctx, &st.pods), api.List(ctx, &st.nodes), api.List(ctx, &st.volumes),
		api.List(ctx, &st.events, client.InNamespace(metav1.NamespaceDefault), client.MatchingFields{"involvedObject.kind": "Pod"}))
}

func (s *Stage) observe(ctx context.Context) (Outcome, error) {
	st, err := s.read(ctx)
	if err != nil {
		return Outcome{}, err
	}
	o := Outcome{Nodes: map[string]int{}, Bought: map[string]int{}, Disks: map[string]int{}, Running: map[string]int{}}
	bought, zoneOf := s.World.Cloud.Bought(), map[string]string{}
	for i := range st.nodes.Items {
		name, zone := st.nodes.Items[i].Name, st.nodes.Items[i].Labels[fx.ZoneKey]
		zoneOf[name] = zone
		o.Nodes[zone]++
		if slices.ContainsFunc(bought, func(m sim.Machine) bool { return m.Node == name }) {
			o.Bought[zone]++
		}
	}
	for i := range st.volumes.Items {
		o.Disks[st.volumes.Items[i].Spec.NodeAffinity.Required.NodeSelectorTerms[0].MatchExpressions[0].Values[0]]++
	}

	told := latestMessages(st.events.Items)
	for i := range st.pods.Items {
		pod := &st.pods.Items[i]
		stuck := Stuck{Name: pod.Name, Needs: pod.Annotations[v1alpha1.AnnotationNeededZones], Told: told[pod.UID]}
		stuck.Ordinary = pod.Spec.SchedulerName == v1.DefaultSchedulerName
		switch refusal := rig.Refusal(pod); {
		case pod.Namespace != metav1.NamespaceDefault:
		case pod.Status.Phase == v1.PodRunning:
			o.Running[zoneOf[pod.Spec.NodeName]]++
			if stuck.Told[EventFailedScheduling] != "" {
				o.Waited = append(o.Waited, stuck)
			}
		case refusal != nil:
			stuck.Reason = refusal.Reason
			o.Waiting = append(o.Waiting, stuck)
		case stuck.Told[sim.EventFailedAttach] != "":
			stuck.Reason = sim.ReasonContainerCreating
			o.Hung = append(o.Hung, stuck)
		default:
			o.Moving++
		}
	}
	return o, nil
}

func (s *Stage) awaitRunning(ctx context.Context, perZone map[string]int) error {
	return s.Await(ctx, rig.Equal("running pods by zone", perZone, func() (map[string]int, error) {
		outcome, err := s.observe(ctx)
		return outcome.Running, err
	}))
}

func latestMessages(events []v1.Event) map[types.UID]map[string]string {
	// Timestamps are too coarse. etcd's revisions are numbers without leading zeros.
	slices.SortFunc(events, func(a, b v1.Event) int {
		if longer := len(a.ResourceVersion) - len(b.ResourceVersion); longer != 0 {
			return longer
		}
		return strings.Compare(a.ResourceVersion, b.ResourceVersion)
	})
	told := map[types.UID]map[string]string{}
	for i := range events {
		pod := events[i].InvolvedObject.UID
		if told[pod] == nil {
			told[pod] = map[string]string{}
		}
		told[pod][events[i].Reason] = events[i].Message
	}
	return told
}

// allows says whether the purchases so far can still end in the right ones.
func (w *Want) allows(bought []sim.Machine) error {
	if len(bought) > len(w.Bought) {
		return fmt.Errorf("too many nodes bought: want them in %v, got %+v", w.Bought, bought)
	}
	for _, machine := range bought {
		if w.Groups != nil && !slices.Contains(w.Groups, machine.Group) {
			return fmt.Errorf("a node was bought from %s: want them from %v", machine.Group, w.Groups)
		}
	}
	return nil
}

// compare says how the outcome differs from the right one.
func (o *Outcome) compare(want *Want) error {
	got := Want{Running: largestFirst(o.Running), Disks: largestFirst(o.Disks), Waiting: len(o.Waiting), Hung: len(o.Hung)}
	for _, zone := range slices.Sorted(maps.Keys(o.Bought)) {
		got.Bought = append(got.Bought, slices.Repeat([]string{zone}, o.Bought[zone])...)
	}
	if o.Moving > 0 || !cmp.Equal(*want, got, cmpopts.EquateEmpty(), cmpopts.IgnoreFields(Want{}, "Groups", "Needs", "Says")) {
		stuck := slices.Concat(o.Waiting, o.Hung)
		return fmt.Errorf("want %+v\n got %+v, with %d pods on the move\nstuck: %+v", *want, got, o.Moving, stuck[:min(len(stuck), 3)])
	}
	for _, pod := range o.Waiting {
		if !pod.Ordinary && pod.Needs != want.Needs {
			return fmt.Errorf("want %s to need the zones %q, got %+v", pod.Name, want.Needs, pod)
		}
	}
	for _, pod := range slices.Concat(o.Waiting, o.Hung) {
		said := strings.ToLower(strings.Join(slices.Collect(maps.Values(pod.Told)), "\n"))
		for _, words := range want.Says {
			if !strings.Contains(said, strings.ToLower(words)) {
				return fmt.Errorf("want %s to be told of %q, got %+v", pod.Name, words, pod)
			}
		}
	}
	return nil
}

func largestFirst(perZone map[string]int) []int {
	counts := slices.Sorted(maps.Values(perZone))
	slices.Reverse(counts)
	return counts
}
