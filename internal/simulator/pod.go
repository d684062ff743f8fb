package simulator

import (
	"cmp"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"zonewise.dev/zonewise/internal/rules/affinity"
	"zonewise.dev/zonewise/internal/rules/groups"
	"zonewise.dev/zonewise/internal/rules/limits"
	"zonewise.dev/zonewise/internal/rules/problem"
	"zonewise.dev/zonewise/internal/rules/resources"
	"zonewise.dev/zonewise/internal/rules/spread"
	"zonewise.dev/zonewise/internal/rules/volumes"
	"zonewise.dev/zonewise/internal/rules/zones"
)

// Pod is a pod with its volumes, constraints and eligible groups resolved.
type Pod struct {
	*v1.Pod
	Profile Profile
	// Problem, if set, says why the pod cannot run on any node, and how to fix that.
	Problem *problem.Problem

	Volumes volumes.List
	// DiskAffinities has an entry for each of the Volumes.
	DiskAffinities []groups.DiskAffinity
	Need           *limits.Need
	// PoolClaims is nil unless the pod has unbound claims that need room in a storage pool.
	PoolClaims *limits.PoolClaims
	// Terms are its node selector and required node affinity.
	Terms []v1.NodeSelectorTerm
	// Spread has its DoNotSchedule constraints.
	Spread        *spread.Spread
	AffinityTerms *affinity.Terms
	// Away is nil unless replicas that are away bear on its pod affinity.
	Away        *affinity.Away
	NewDisk     NewDisk
	Eligibility *groups.Eligibility
	// Refuses reports whether the scheduler has kept rejecting the pod on a node where the model says that it fits, for
	// example because of a plugin that the model does not simulate. It is nil if that has not happened.
	Refuses func(*Node) bool
	// Shape is a cache key. Filter gives pods with the same Shape the same answer. It leaves out what TopologyFilter
	// checks: the zones of the pod's disks, its spread and its pod affinity. A NodeGroup's status stores digests of
	// it, so its text must stay the same between releases.
	Shape string

	ports []v1.ContainerPort
}

type eligibilityKey struct {
	shape, namespace, disks string
	admitted                bool
}

// Pod resolves a pod as the profile's plugins would. It returns nil if the pod has a new Shape and its namespace has
// reached the ShapeLimit.
func (m *Model) Pod(pod *v1.Pod, profile Profile) *Pod {
	p := &Pod{
		Pod: pod, Profile: profile, Volumes: volumes.Of(m.View, pod),
		Terms: zones.PodTerms(pod), AffinityTerms: m.census.For(pod), ports: resources.HostPorts(pod),
	}
	if !profile.VolumeTopology {
		p.Volumes = p.Volumes.WithoutSources()
	}
	if profile.AttachLimit {
		p.Need, p.PoolClaims = m.Rules.Need(m.View, pod), m.ledger.PoolClaimsOf(p.Volumes)
	} else {
		p.Need = new(limits.Rules).Need(m.View, pod)
	}
	if p.Shape = m.shapeOf(p); !m.admits(p) {
		return nil
	}
	key := eligibilityKey{p.Shape, pod.Namespace, p.resolveDisks(m), m.Catalog.Admits(pod)}
	if p.Eligibility = m.eligibility[key]; p.Eligibility == nil {
		p.Eligibility = m.Catalog.Eligible(pod, p.Need)
		m.eligibility[key] = p.Eligibility
	}

	q := spread.Question{Pod: pod, Constraints: profile.ConstraintsOf(pod), Action: v1.DoNotSchedule}
	if profile.ZoneSpread {
		p.Away = m.census.AwayFor(pod)
		p.NewDisk = NewDiskQuestion{
			View: m.View, Catalog: m.Catalog, Counter: m.counter, Census: m.census, Now: m.Now,
			Pod: pod, Profile: &p.Profile, Volumes: p.Volumes, Away: p.Away,
			Eligibility: func() *groups.Eligibility { return p.Eligibility }, PoolClaims: func() *limits.PoolClaims { return p.PoolClaims },
		}.Answer()
		q.Volumes, q.Offered = p.Volumes, p.Eligibility.Zones
		q.Unavailable = slices.Concat(m.Catalog.UnavailableFor(pod, p.Eligibility, m.Now), p.NewDisk.Disabled)
	}
	var err error
	if p.Spread, err = m.counter.Evaluate(q); err != nil {
		p.Spread, p.Problem = &spread.Spread{}, problem.From(err)
	}
	for i := range p.Volumes {
		p.Problem = cmp.Or(p.Problem, p.Volumes[i].Problem, m.heldByAnother(pod, &p.Volumes[i]))
	}
	p.Problem = cmp.Or(p.Problem, p.Need.Problem)
	return p
}

// MayPreempt reports whether the pod's preemptionPolicy lets it evict others.
func (p *Pod) MayPreempt() bool {
	return p.Spec.PreemptionPolicy == nil || *p.Spec.PreemptionPolicy != v1.PreemptNever
}

// WithStockSpread returns the pod without the rules that ZoneSpread adds to stock, and so as an autoscaler sees it.
func (m *Model) WithStockSpread(p *Pod) *Pod {
	stock, err := m.counter.Evaluate(spread.Question{Pod: p.Pod, Constraints: p.Spec.TopologySpreadConstraints, Action: v1.DoNotSchedule, Stock: true})
	if err != nil {
		return p // The error is its Problem already.
	}
	withStock := *p
	withStock.Spread, withStock.Away, withStock.NewDisk, withStock.Profile.ZoneSpread = stock, nil, NewDisk{}, false
	return &withStock
}

func (m *Model) admits(p *Pod) bool {
	if m.ShapeLimit == 0 {
		return true
	}
	if m.shapes[p.Namespace] == nil {
		m.shapes[p.Namespace] = map[string]bool{}
	}
	seen := m.shapes[p.Namespace]
	if len(seen) < m.ShapeLimit {
		seen[p.Shape] = true
	}
	return seen[p.Shape]
}

func (m *Model) shapeOf(p *Pod) string {
	spec := v1.PodSpec{
		Tolerations: p.Spec.Tolerations, Overhead: p.Need.Requests.List(),
		Containers: []v1.Container{{Ports: p.ports}},
		Affinity:   &v1.Affinity{NodeAffinity: &v1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &v1.NodeSelector{NodeSelectorTerms: p.Terms}}},
	}
	wire, _ := spec.Marshal() // It fails only for a buffer that is too small.
	return fmt.Sprintf("%t %t %s %q %s", p.Profile.AttachLimit, p.PoolClaims != nil, p.Need.Shape(), groups.SpecialConstraints(m.View.Keys, p.Pod), wire)
}

// heldByAnother returns a Problem if the claim is ReadWriteOncePod and another pod on a node uses it. Otherwise it
// returns nil.
func (m *Model) heldByAnother(pod *v1.Pod, v *volumes.Volume) *problem.Problem {
	if v.Claim == nil || !slices.Contains(v.Claim.Spec.AccessModes, v1.ReadWriteOncePod) {
		return nil
	}
	users := m.claimUsers[pod.Namespace]
	if users == nil {
		users = map[string]string{}
		for _, other := range m.View.PodsMatching(pod.Namespace, labels.Everything()) {
			for i := 0; other.Spec.NodeName != "" && i < len(other.Spec.Volumes); i++ {
				users[volumes.ClaimName(other, &other.Spec.Volumes[i])] = other.Name
			}
		}
		m.claimUsers[pod.Namespace] = users
	}
	if user := users[v.ClaimName]; user != "" && user != pod.Name {
		return problem.New("claim %s is ReadWriteOncePod, and pod %s has it", v.ClaimName, user).WithCure("stop that pod, or use another claim")
	}
	return nil
}
