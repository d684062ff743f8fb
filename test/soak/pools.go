package soak

import (
	"time"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/sim"
)

// Small nodes, short clocks and low caps, so that a short run meets every limit.
const (
	nodeCPU                 = "4"
	largeNodeCPU            = "6"
	nodeSlots               = 4
	bootDelay               = 300 * time.Millisecond
	groupTimeout            = 4 * time.Second
	maxRequests             = 6
	maxRequestsPerNamespace = 4
)

const (
	poolLabel  = "pool"
	groupLabel = "group"
	// pooledDriver publishes CSIStorageCapacity, so that zonewise holds its claims against a pool.
	pooledDriver = "pooled.csi.example.com"
	heavyClass   = "heavy"
	pooledClass  = "pooled"
	highPriority = "high"
	// lowPriority is below the autoscaler's cutoff.
	lowPriority = "low"
)

var (
	zones = []string{"a", "b", "c"}
	// The last of the namespaces lets zonewise assist the stock scheduler.
	namespaces = []string{"blue", "green"}
)

// A pool is the nodes that a pod selects. It has one VolumeLimit, of its name, and one or more groups.
type pool struct {
	name    string
	driver  string
	classes []string
}

// A group is one NodeGroup of a pool.
type group struct {
	name   string
	pool   *pool
	method v1alpha1.Method
	zones  []string
	cpu    string
	// seeds are the zones of the nodes that it starts with.
	seeds []string
}

var (
	ebsClasses = []string{fx.DefaultClass, fx.DefaultClass, heavyClass}

	pinnedPool    = &pool{"pinned", fx.EBS, ebsClasses}
	walkPool      = &pool{"walk", fx.EBS, ebsClasses}
	awsPool       = &pool{"aws", fx.EBS, ebsClasses}
	fixedPool     = &pool{"fixed", fx.EBS, ebsClasses}
	karpenterPool = &pool{"karpenter", pooledDriver, []string{pooledClass}}
	pools         = []*pool{pinnedPool, walkPool, awsPool, fixedPool, karpenterPool}

	karpenter = group{"karpenter", karpenterPool, v1alpha1.MethodKarpenter, zones, nodeCPU, []string{"b"}}
	// A pod of the pool "pinned" has up to three eligible groups in a zone. One of the pool "walk" has two in zone c, of different methods.
	groups = []group{
		{"pinned", pinnedPool, v1alpha1.MethodPinned, zones, nodeCPU, []string{"a"}},
		{"pinned-spot", pinnedPool, v1alpha1.MethodPinned, zones, nodeCPU, nil},
		{"pinned-large", pinnedPool, v1alpha1.MethodPinned, zones[1:], largeNodeCPU, nil},
		{"walk", walkPool, v1alpha1.MethodWalk, zones, nodeCPU, nil},
		{"walk-zonal", walkPool, v1alpha1.MethodPinned, zones[2:], nodeCPU, nil},
		{"aws", awsPool, v1alpha1.MethodAWSLaunch, zones, nodeCPU, nil},
		{"fixed", fixedPool, v1alpha1.MethodNone, zones, nodeCPU, []string{"a", "a", "b"}},
		karpenter,
	}
)

func (p *pool) labels() fx.Labels { return fx.Labels{poolLabel: p.name} }

func (g *group) labels() fx.Labels { return fx.Labels{poolLabel: g.pool.name, groupLabel: g.name} }

func (g *group) machines() *sim.Group {
	return &sim.Group{Name: g.name, Zones: g.zones, BootDelay: bootDelay, Labels: g.labels(), CPU: g.cpu, Driver: g.pool.driver, Slots: nodeSlots}
}

// machinesByZone splits the group into one cloud group for each zone.
func (g *group) machinesByZone() (split []sim.Group) {
	for _, zone := range g.zones {
		machines := g.machines()
		machines.Name, machines.Zones = g.name+"-"+zone, []string{zone}
		split = append(split, *machines)
	}
	return split
}

// cloudGroups are those that Cluster Autoscaler knows of.
func (g *group) cloudGroups() []sim.Group {
	switch g.method {
	case v1alpha1.MethodPinned:
		return g.machinesByZone()
	case v1alpha1.MethodWalk, v1alpha1.MethodAWSLaunch:
		return []sim.Group{*g.machines()}
	}
	return nil
}

func (g *group) nodeGroup() *fx.GroupBuilder {
	return fx.Group(g.name, g.zones...).WithLabels(g.labels()).WithMethod(g.method).WithTimeout(groupTimeout).WithResource(v1.ResourceCPU, g.cpu).
		With(func(spec *v1alpha1.NodeGroupSpec) {
			spec.ScaleUp.MaxNodesPerHour = new(int32(60))
			if g.method == v1alpha1.MethodAWSLaunch {
				spec.ScaleUp.AutoScalingGroup = g.name
			}
		})
}

// limit leaves an empty node room for any one pod, whatever the amounts that the soak draws.
func (p *pool) limit(slots int32, bytes string) *fx.LimitBuilder {
	return fx.Limit(p.name).OnNodes(p.labels()).WithMaxVolumes(slots).WithMaxBytes(bytes).With(func(spec *v1alpha1.VolumeLimitSpec) {
		spec.Driver, spec.ReservedBytes = p.driver, &v1alpha1.Quantity{Quantity: resource.MustParse("10Gi")}
	})
}

// furniture is what the cluster holds before any work.
func furniture() []fx.Fixture {
	all := []fx.Fixture{
		fx.Namespace(namespaces[0], nil), fx.Namespace(namespaces[1], fx.Labels{v1alpha1.LabelAssist: "true"}),
		fx.PriorityClass(highPriority, 1000), fx.PriorityClass(lowPriority, -20),
		fx.Driver(fx.EBS), fx.Class(fx.DefaultClass),
		fx.Class(heavyClass).WithParameters(map[string]string{sim.ParameterSlots: "2"}).
			WithNodeResources("[{name: attachable-volumes-aws-ebs, quantity: 2}, {name: cpu, quantity: 500m}]"),
		fx.Raw{&storagev1.CSIDriver{ObjectMeta: metav1.ObjectMeta{Name: pooledDriver}, Spec: storagev1.CSIDriverSpec{StorageCapacity: new(true)}}},
		fx.Class(pooledClass).WithDriver(pooledDriver),
	}
	for _, zone := range zones {
		all = append(all, fx.Raw{capacity(zone, 0)})
	}
	for _, p := range pools {
		all = append(all, p.limit(nodeSlots, "80Gi"))
	}
	for _, g := range groups {
		all = append(all, g.nodeGroup())
	}
	return all
}

// capacity is a zone's storage pool, which is too large to run out.
func capacity(zone string, used int64) *storagev1.CSIStorageCapacity {
	return &storagev1.CSIStorageCapacity{
		ObjectMeta:       metav1.ObjectMeta{Name: zone, Namespace: metav1.NamespaceDefault},
		StorageClassName: pooledClass, NodeTopology: &metav1.LabelSelector{MatchLabels: fx.Labels{fx.ZoneKey: zone}},
		Capacity: resource.NewQuantity(1<<50-used, resource.BinarySI),
	}
}
