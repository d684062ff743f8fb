package simulator

import (
	"cmp"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/rules/affinity"
	"zonewise.dev/zonewise/internal/rules/groups"
	"zonewise.dev/zonewise/internal/rules/limits"
	"zonewise.dev/zonewise/internal/rules/spread"
	"zonewise.dev/zonewise/internal/rules/volumes"
	"zonewise.dev/zonewise/internal/rules/zones"
)

// MaxShapes is the ShapeLimit that the controllers use. It bounds the work that one namespace can cause by creating
// many pods that all differ.
const MaxShapes = 256

// Model is a cluster at one moment, in which pods can be placed by simulation to see what would follow. It reads a
// node, or counts a constraint's pods, only when that is first needed.
type Model struct {
	*Cluster
	Now     time.Time
	Rules   *limits.Rules
	Layout  *cluster.Layout
	Catalog *groups.Catalog
	// PoolHolds is the number of holds on storage pools. The first of them expires at PoolExpiry.
	PoolHolds  int
	PoolExpiry time.Time
	// ShapeLimit, if not zero, is the most distinct pod Shapes that Pod accepts from one namespace. Each Shape is
	// costly, because it is tried on every group and node.
	ShapeLimit int

	// podsOn returns pods of a node, among which are all that the scheduler has assumed there.
	podsOn      func(node string) []*v1.Pod
	assumedPods map[types.UID]bool

	counter *spread.Counter
	census  *affinity.Census
	users   *volumes.Users
	taken   map[limits.PoolID]int64
	nodes   map[string]*Node
	planned int
	shapes  map[string]map[string]bool

	eligibility map[eligibilityKey]*groups.Eligibility
	surveys     map[surveyKey]*Survey
	spares      map[surveyKey]*spare
	templates   map[string]*Node
	departures  cluster.Departures
	holds       map[string][]*Hold
	claimUsers  map[string]map[string]string
}

// Fresh returns a Model of the same moment in which nothing has been simulated.
func (m *Model) Fresh() *Model {
	fresh := *m
	fresh.counter, fresh.census = spread.NewCounter(m.View), affinity.NewCensus(m.View)
	fresh.users = volumes.NewUsers(m.View)
	fresh.taken, fresh.nodes = map[limits.PoolID]int64{}, map[string]*Node{}
	fresh.surveys, fresh.spares, fresh.templates = map[surveyKey]*Survey{}, map[surveyKey]*spare{}, map[string]*Node{}
	fresh.shapes, fresh.holds = map[string]map[string]bool{}, map[string][]*Hold{}
	if m.eligibility == nil {
		fresh.eligibility, fresh.claimUsers = map[eligibilityKey]*groups.Eligibility{}, map[string]map[string]string{}
	}
	return &fresh
}

// KnownZones returns the zones that have a node or a group, sorted.
func (m *Model) KnownZones() []string {
	known, _ := zones.Only(slices.Concat(m.Layout.Zones, m.Catalog.Zones)...).Names()
	return known
}

// Members returns the group's nodes, sorted by name. It leaves out those that are stopped.
func (m *Model) Members(g *groups.Group) []*v1.Node { return g.Members() }

// Assume simulates placing the pod on the node, whether or not it fits. It changes only the model, and not the
// scheduler's cache.
func (m *Model) Assume(p *Pod, n *Node) {
	if p.PoolClaims != nil {
		takes, _ := p.PoolClaims.On(n.Labels, m.taken, n.Phase != groups.Usable)
		for _, take := range takes {
			m.taken[take.Pool] += take.Bytes
		}
	}
	n.Load(p)
	m.counter.Move(p.Pod, n.Node)
	m.census.Move(p.Pod, n.Node)
	m.users.Move(p.Pod, n.Node)
}

// Load adds the pod's requests and volumes to the node. Unlike Assume, it changes no count of spread, affinity or pools.
func (n *Node) Load(p *Pod) { *n.simulated = n.simulated.with(p.Need, p.ports) }

// Remove takes a pod out of the counts for spread and affinity. Its requests and volumes still count on its node.
func (m *Model) Remove(pod *v1.Pod) {
	m.counter.Move(pod, nil)
	m.census.Move(pod, nil)
	m.users.Move(pod, nil)
}

// IsAssumed reports whether the scheduler had chosen a node for the unbound pod when the model was made.
func (m *Model) IsAssumed(pod *v1.Pod) bool { return m.assumedPods[pod.UID] }

// LimitShapes sets the ShapeLimit to MaxShapes, and returns the unbound pods in the order in which to resolve them.
// That is oldest first, so that the same pods are within the limit from one Model to the next.
func (m *Model) LimitShapes() []*v1.Pod {
	m.ShapeLimit = MaxShapes
	return slices.SortedFunc(slices.Values(m.View.UnboundPods()), func(a, b *v1.Pod) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.UID, b.UID))
	})
}
