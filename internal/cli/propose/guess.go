package propose

import (
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"zonewise.dev/zonewise/internal/cli/autoscaler"
	"zonewise.dev/zonewise/internal/cli/screen"
	"zonewise.dev/zonewise/internal/cli/snapshot"
	"zonewise.dev/zonewise/internal/cli/workloads"
	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/controllers/discovery/draft"
	"zonewise.dev/zonewise/internal/rules/limits"
	"zonewise.dev/zonewise/internal/rules/volumes"
	"zonewise.dev/zonewise/internal/rules/zones"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// guesser proposes NodeGroups from existing nodes, for pools that no autoscaler's configuration describes.
type guesser struct {
	*snapshot.Snapshot
	autoscalers []autoscaler.Autoscaler
	// zones are those that have a node, a group or a disk.
	zones sets.Set[string]
	// selected are the keys of the node labels that workloads select on.
	selected sets.Set[string]
}

func newGuesser(s *snapshot.Snapshot) *guesser {
	g := &guesser{Snapshot: s, autoscalers: autoscaler.Find(s.View), zones: sets.New(s.KnownZones()...), selected: selectedKeys(s.View)}
	for _, claim := range s.View.Claims.List() {
		if zone, fixed := volumes.OfClaim(s.View, claim).Zones.Single(); fixed {
			g.zones.Insert(zone)
		}
	}
	return g
}

// selectedKeys returns the node label keys that workloads select on, including workloads
// scaled to zero. It skips DaemonSets, because no node is ordered for their pods.
func selectedKeys(view *cluster.View) sets.Set[string] {
	keys := sets.New[string]()
	for _, w := range workloads.All(view) {
		if pod := w.NextPod(nil); pod != nil && w.Kind != "DaemonSet" {
			for _, term := range zones.PodTerms(pod) {
				for _, r := range term.MatchExpressions {
					keys.Insert(r.Key)
				}
			}
		}
	}
	return keys
}

func (g *guesser) propose(p *pool) Proposal {
	d := draft.Draft{Name: p.name()}
	spec := &d.Spec
	own := sets.New[string]()
	for _, node := range p.nodes {
		own.Insert(g.View.Keys.Of(node))
	}
	spec.Zones, spec.Labels = sets.List(own), map[string]v1alpha1.LabelValue{}
	shared, unstable := p.labels(g.View.Keys.Has, g.selected)
	for key, value := range shared {
		spec.Labels[key] = v1alpha1.LabelValue(value)
	}
	for _, taint := range p.taints() {
		spec.Taints = append(spec.Taints, v1alpha1.Taint{Key: taint.Key, Value: v1alpha1.LabelValue(taint.Value), Effect: taint.Effect})
	}

	where := "these zones have a node now. Add those in which the group is at zero"
	if others := sets.List(g.zones.Difference(own)); len(others) > 0 {
		where += ", perhaps " + strings.Join(others, ", ") + ", where the cluster has other nodes or disks"
	}
	labels := "all its nodes have these. Remove any that a new node may lack."
	if !slices.Contains(poolKeys, p.key) {
		labels = "no label names these nodes' cloud group, so they are grouped by looks. Keep the labels that are on every node of one group."
	}
	if len(unstable) > 0 {
		labels += fmt.Sprintf(" Left out, as they may change and no pod selects on them: %s.", screen.Some(unstable))
	}
	guesses := []Guess{{"zones", where + "."}}
	if len(spec.Labels) > 1 || len(spec.Labels) == 1 && (len(unstable) > 0 || !slices.Contains(poolKeys, p.key)) {
		guesses = append(guesses, Guess{"labels", labels})
	}
	if spec.Allocatable = sizeOf(p.nodes); spec.Allocatable != nil {
		guesses = append(guesses, Guess{"allocatable", "all its nodes have this size. Remove it if the group mixes machine types."})
	}
	var why string
	if spec.ScaleUp.Method, why = g.method(p, len(own)); why != "" {
		guesses = append(guesses, Guess{"scaleUp", why})
	}

	origin := screen.Count(len(p.nodes), "node")
	if p.key != "" {
		origin += fmt.Sprintf(" with %s=%s", p.key, p.value)
	}
	return Proposal{Group: d.NodeGroup(), Origin: origin, Guesses: guesses}
}

// method picks the pool's scale-up method. It also returns the reasoning to show the user, or "" if the choice is certain.
func (g *guesser) method(p *pool, zoneCount int) (v1alpha1.Method, string) {
	const acrossZones = "Walk suits one cloud group across zones. If you have one group per zone, use Pinned."
	switch {
	case p.key == draft.LabelNodePool:
		return v1alpha1.MethodKarpenter, ""
	case p.key == labelGKE:
		return v1alpha1.MethodPinned, "a GKE pool has one group per zone. If autoscaling is off for it, use None."
	case p.key != labelAKS && len(g.autoscalers) == 0:
		return v1alpha1.MethodNone, "no autoscaler was found. If Cluster Autoscaler runs out of sight, use Pinned for one cloud group per zone, or Walk for one across zones."
	case zoneCount == 1:
		return v1alpha1.MethodPinned, "its nodes are in one zone. If its cloud group spans more, list them and use Walk."
	case strings.HasPrefix(p.nodes[0].Spec.ProviderID, "aws://"):
		return v1alpha1.MethodWalk, acrossZones + " With an IAM role, AWSLaunch buys no node on the way."
	default:
		return v1alpha1.MethodWalk, acrossZones
	}
}

// memorySlack is the fraction by which allocatable memory may differ between nodes of one machine type.
const memorySlack = 0.03

// sizeOf returns the spec.allocatable for a pool: the largest amount of each resource among its
// nodes. It returns nil unless the nodes have equal CPU and nearly equal memory. It includes extended
// resources, because a NodeGroup with spec.allocatable is assumed to lack those that it omits.
func sizeOf(nodes []*v1.Node) map[v1.ResourceName]v1alpha1.Quantity {
	size := map[v1.ResourceName]v1alpha1.Quantity{}
	for _, node := range nodes {
		if node.Status.Allocatable.Cpu().IsZero() || !node.Status.Allocatable.Cpu().Equal(*nodes[0].Status.Allocatable.Cpu()) {
			return nil
		}
		for name, amount := range node.Status.Allocatable {
			if (name == v1.ResourceCPU || name == v1.ResourceMemory || limits.IsExtended(name)) && amount.Cmp(size[name].Quantity) > 0 {
				size[name] = v1alpha1.Quantity{Quantity: amount}
			}
		}
	}
	most := size[v1.ResourceMemory].Quantity
	if slices.ContainsFunc(nodes, func(node *v1.Node) bool {
		return node.Status.Allocatable.Memory().AsApproximateFloat64() < (1-memorySlack)*most.AsApproximateFloat64()
	}) {
		return nil
	}
	return size
}
