package soak

import (
	"time"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	"zonewise.dev/zonewise/test/rig"
	"zonewise.dev/zonewise/test/sim"
)

// Small nodes, short clocks and low caps, so that a short run meets every limit.
const (
	nodeCPU                 = "4"
	nodeSlots               = 4
	bootDelay               = 300 * time.Millisecond
	groupTimeout            = 4 * time.Second
	maxRequests             = 6
	maxRequestsPerNamespace = 4
)

const (
	poolLabel = "pool"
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

// A pool is a kind of node: one NodeGroup and one VolumeLimit, both of its name.
type pool struct {
	name    string
	method  v1alpha1.Method
	driver  string
	classes []string
	// seeds are the zones of the nodes that it starts with.
	seeds []string
}

var (
	ebsClasses = []string{rig.DefaultClass, rig.DefaultClass, heavyClass}
	karpenter  = pool{"karpenter", v1alpha1.MethodKarpenter, pooledDriver, []string{pooledClass}, []string{"b"}}
	pools      = []pool{
		{"pinned", v1alpha1.MethodPinned, rig.EBS, ebsClasses, []string{"a"}},
		{"walk", v1alpha1.MethodWalk, rig.EBS, ebsClasses, nil},
		{"aws", v1alpha1.MethodAWSLaunch, rig.EBS, ebsClasses, nil},
		{"fixed", v1alpha1.MethodNone, rig.EBS, ebsClasses, []string{"a", "a", "b"}},
		karpenter,
	}
)

func (p *pool) labels() rig.Labels { return rig.Labels{poolLabel: p.name} }

func (p *pool) machines() *sim.Group {
	return &sim.Group{Name: p.name, Zones: zones, BootDelay: bootDelay, Labels: p.labels(), CPU: nodeCPU, Driver: p.driver, Slots: nodeSlots}
}

// cloudGroups are those that Cluster Autoscaler knows of.
func (p *pool) cloudGroups() (groups []sim.Group) {
	switch p.method {
	case v1alpha1.MethodPinned:
		for _, zone := range zones {
			group := p.machines()
			group.Name, group.Zones = p.name+"-"+zone, []string{zone}
			groups = append(groups, *group)
		}
	case v1alpha1.MethodWalk, v1alpha1.MethodAWSLaunch:
		groups = append(groups, *p.machines())
	}
	return groups
}

func (p *pool) nodeGroup() *rig.GroupBuilder {
	return rig.Group(p.name, zones...).WithLabels(p.labels()).WithMethod(p.method).WithTimeout(groupTimeout).WithResource(v1.ResourceCPU, nodeCPU).
		With(func(spec *v1alpha1.NodeGroupSpec) {
			spec.ScaleUp.MaxNodesPerHour = new(int32(60))
			if p.method == v1alpha1.MethodAWSLaunch {
				spec.ScaleUp.AutoScalingGroup = p.name
			}
		})
}

// limit leaves an empty node room for any one pod, whatever the amounts that the soak draws.
func (p *pool) limit(slots int32, bytes string) *rig.LimitBuilder {
	return rig.Limit(p.name).OnNodes(p.labels()).WithMaxVolumes(slots).WithMaxBytes(bytes).With(func(spec *v1alpha1.VolumeLimitSpec) {
		spec.Driver, spec.ReservedBytes = p.driver, &v1alpha1.Quantity{Quantity: resource.MustParse("10Gi")}
	})
}

// furniture is what the cluster holds before any work.
func furniture() []rig.Fixture {
	all := []rig.Fixture{
		rig.Namespace(namespaces[0], nil), rig.Namespace(namespaces[1], rig.Labels{v1alpha1.LabelAssist: "true"}),
		rig.PriorityClass(highPriority, 1000), rig.PriorityClass(lowPriority, -20),
		rig.Driver(rig.EBS), rig.Class(rig.DefaultClass),
		rig.Class(heavyClass).WithParameters(map[string]string{sim.ParameterSlots: "2"}).
			WithNodeResources("[{name: attachable-volumes-aws-ebs, quantity: 2}, {name: cpu, quantity: 500m}]"),
		rig.Raw{&storagev1.CSIDriver{ObjectMeta: metav1.ObjectMeta{Name: pooledDriver}, Spec: storagev1.CSIDriverSpec{StorageCapacity: new(true)}}},
		rig.Class(pooledClass).WithDriver(pooledDriver),
	}
	for _, zone := range zones {
		all = append(all, rig.Raw{capacity(zone, 0)})
	}
	for _, p := range pools {
		all = append(all, p.nodeGroup(), p.limit(nodeSlots, "80Gi"))
	}
	return all
}

// capacity is a zone's storage pool, which is too large to run out.
func capacity(zone string, used int64) *storagev1.CSIStorageCapacity {
	return &storagev1.CSIStorageCapacity{
		ObjectMeta:       metav1.ObjectMeta{Name: zone, Namespace: metav1.NamespaceDefault},
		StorageClassName: pooledClass, NodeTopology: &metav1.LabelSelector{MatchLabels: rig.Labels{rig.ZoneKey: zone}},
		Capacity: resource.NewQuantity(1<<50-used, resource.BinarySI),
	}
}
