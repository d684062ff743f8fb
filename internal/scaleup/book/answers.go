package book

import (
	"cmp"
	"path"
	"slices"

	"github.com/go-logr/logr"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	corev1 "k8s.io/component-helpers/scheduling/corev1"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/fit"
	"zonewise.dev/zonewise/internal/groups"
	"zonewise.dev/zonewise/internal/metrics"
	"zonewise.dev/zonewise/internal/zones"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// takeMembers lets each new member answer one request. Answered are the nodes that have answered one, of any group.
func (b *Book) takeMembers(asking sets.Set[string], answered sets.Set[types.UID]) {
	seen := make(sets.Set[types.UID], len(b.members))
	var landed []*v1.Node
	for _, node := range b.members {
		if answered.Has(node.UID) || b.Memory.seen.Has(node.UID) && !b.awaitsInstance(node) {
			seen.Insert(node.UID)
			continue
		}
		// A node gets its zone label a moment after it registers, unless it dies first.
		if b.zoneOf(node) == "" && b.Group.PhaseOf(node, b.now) != groups.Unusable {
			b.passed(b.Group.BootDeadline(node))
			continue
		}
		r := b.answeredBy(node, func(*v1alpha1.Request) bool { return true })
		if r != nil && r.State == v1alpha1.RequestOpen && b.isCommitted(r) && asking.Has(r.ID) {
			continue // The reply will tell whether this is our machine.
		}
		if seen.Insert(node.UID); r == nil {
			continue
		}
		if b.deliver(r, node, answered); b.Group.MethodOf(r) == v1alpha1.MethodWalk && b.zoneOf(node) != "" || r.Zone == b.zoneOf(node) {
			landed = append(landed, node)
		}
	}
	b.Memory.seen = seen
	b.takeSteps(landed)
}

func zonedNodes(m *fit.Model) sets.Set[types.UID] {
	zoned := make(sets.Set[types.UID], len(m.Layout.Nodes))
	for _, zone := range m.Layout.Zones {
		for _, node := range m.Layout.InZone[zone] {
			zoned.Insert(node.UID)
		}
	}
	return zoned
}

// takeOtherNodes lets a new node of any other group answer a request whose placeholder could have brought it.
// Otherwise a placeholder could buy nodes without end, and no cap would count them.
func (b *Book) takeOtherNodes(zoned, answered sets.Set[types.UID]) {
	before := b.Memory.nodes
	if b.Memory.nodes = zoned; !slices.ContainsFunc(b.Status.Requests, func(r v1alpha1.Request) bool { return mayBeAnswered(&r) }) {
		return
	}
	for _, node := range b.model.Layout.Nodes {
		if before.Has(node.UID) || !zoned.Has(node.UID) || answered.Has(node.UID) {
			continue
		}
		owners := b.model.Catalog.Of(node)
		if len(owners) == 0 || slices.Contains(owners, b.Group) {
			continue
		}
		alternativeIn := func(r *v1alpha1.Request) int {
			return slices.IndexFunc(owners, func(g *groups.Group) bool { return slices.Contains(r.Alternatives, g.Name) })
		}
		r := b.answeredBy(node, func(r *v1alpha1.Request) bool {
			return r.State == v1alpha1.RequestAbandoned && alternativeIn(r) >= 0 ||
				slices.ContainsFunc(b.model.View.PlaceholdersOf(r.ID), func(pod *v1.Pod) bool { return couldBring(pod, node, owners[0]) })
		})
		if r == nil {
			continue
		}
		if b.deliver(r, node, answered); alternativeIn(r) >= 0 {
			r.NodeGroup = owners[alternativeIn(r)].Name
		}
	}
}

func mayBeAnswered(r *v1alpha1.Request) bool {
	return r.Outstanding() || r.State == v1alpha1.RequestAbandoned
}

// couldBring reports whether an autoscaler could have added the node for the placeholder.
// It goes by the taints that the node's group states, since the autoscaler may know of no others.
func couldBring(placeholder *v1.Pod, node *v1.Node, g *groups.Group) bool {
	_, repelled := corev1.FindMatchingUntoleratedTaint(logr.Discard(), g.Taints, placeholder.Spec.Tolerations, cluster.Repels, true)
	return !repelled && cluster.Says(placeholder, v1.PodReasonUnschedulable) && zones.MatchesAny(zones.PodTerms(placeholder), node)
}

func (b *Book) deliver(r *v1alpha1.Request, node *v1.Node, answered sets.Set[types.UID]) {
	answered.Insert(node.UID)
	if r.State, r.Node, r.NodeUID = v1alpha1.RequestDelivered, node.Name, node.UID; b.zoneOf(node) != r.Zone && b.zoneOf(node) != "" {
		r.Needs = nil // It is a step of a walk, and was not expected to help.
	}
	b.tally(metrics.Delivered, r, "node "+node.Name+" has registered")
	// A request is forgotten an hour after its order, and a node that came late must count for an hour too.
	if b.now.Sub(r.OrderedAt.Time) > lateness {
		r.OrderedAt = metav1.NewTime(b.now)
	}
}

func (b *Book) awaitsInstance(node *v1.Node) bool {
	return b.Group.Method == v1alpha1.MethodAWSLaunch && slices.ContainsFunc(b.Status.Requests, func(r v1alpha1.Request) bool {
		return r.State == v1alpha1.RequestLaunched && r.Instance == path.Base(node.Spec.ProviderID)
	})
}

// answeredBy returns the request that a new node answers, or nil: of those that admit it, the oldest that it suits, or else the oldest in its zone.
func (b *Book) answeredBy(node *v1.Node, admits func(*v1alpha1.Request) bool) *v1alpha1.Request {
	var suited, inZone, elsewhere, abandoned *v1alpha1.Request
	for i := len(b.Status.Requests) - 1; i >= 0; i-- {
		switch r := &b.Status.Requests[i]; {
		case !mayBeAnswered(r) || b.Memory.errands[r.ID].clean && r.Instance == "":
		case r.Instance != "" && node.Spec.ProviderID != "":
			if r.Instance == path.Base(node.Spec.ProviderID) {
				return r
			}
		case b.first && !node.CreationTimestamp.After(r.OrderedAt.Time):
			// To a new leader all nodes are new. Those from before the request did not come for it.
		case !admits(r):
		case r.State == v1alpha1.RequestAbandoned:
			if r.Zone == b.zoneOf(node) {
				abandoned = r
			}
		case r.Zone == b.zoneOf(node):
			if suits := b.Memory.errands[r.ID].suits; suits != nil && suits(node) {
				suited = r
			}
			inZone = r
		case b.Group.MethodOf(r) == v1alpha1.MethodWalk || b.zoneOf(node) == "":
			elsewhere = r
		}
	}
	return cmp.Or(suited, inZone, elsewhere, abandoned)
}
