package main

import (
	"fmt"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"zonewise.dev/zonewise/test/rig"
)

// A workload is a kind of pod, and what surrounds it.
type workload string

const (
	// plain pods have no volume and no constraint.
	plain workload = "plain"
	// bound pods have an existing zonal disk, and a soft zone spread.
	bound workload = "bound"
	// fresh pods have a claim to provision, and a hard zone spread.
	fresh workload = "new"
	// capacity is fresh, with claims that draw on a CSIStorageCapacity on every node.
	capacity workload = "capacity"
	// outage is bound, while other pods wait for a zone that has no node.
	outage workload = "outage"
)

const (
	podsPerApp = 30
	// labelStage picks the pods and claims of one stage of a run.
	labelStage = "stage"

	lostZone    = "d"
	localClass  = "local"
	localDriver = "local.csi.example.com"
	poolBytes   = 100 << 40
)

// A stage is some pods of a run that are created together.
type stage string

const (
	warming  stage = "warm"
	before   stage = "before"
	stranded stage = "stranded"
	measured stage = "measured"
)

func (s stage) name(i int) string { return fmt.Sprintf("%s-%d", s, i) }

// setting is what stays in the cluster through all runs of the workload.
func (b *bench) setting(w workload) []batch {
	switch w {
	case capacity:
		return []batch{once(func() []rig.Fixture {
			driver := &storagev1.CSIDriver{
				ObjectMeta: metav1.ObjectMeta{Name: localDriver},
				Spec:       storagev1.CSIDriverSpec{AttachRequired: new(false), StorageCapacity: new(true)},
			}
			return []rig.Fixture{rig.Raw{driver}, rig.Class(localClass).WithDriver(localDriver)}
		}), {b.nodes, func(i int) []rig.Fixture { return []rig.Fixture{rig.Raw{pool(nodeName(i))}} }}}
	case outage:
		return []batch{{b.waiting, func(i int) []rig.Fixture { return []rig.Fixture{rig.Disk(stranded.name(i), lostZone)} }}}
	default:
		return nil
	}
}

// lostGroup can give nodes in the lost zone, so that zonewise plans for the stranded pods. No node ever comes.
func lostGroup() batch {
	return once(func() []rig.Fixture {
		return []rig.Fixture{rig.Group("lost", lostZone).WithLabels(rig.Labels{"pool": "lost"}).
			WithResource(v1.ResourceCPU, "8").WithResource(v1.ResourceMemory, "32Gi").WithResource("attachable-volumes-aws-ebs", "25")}
	})
}

func pool(node string) *storagev1.CSIStorageCapacity {
	return &storagev1.CSIStorageCapacity{
		ObjectMeta:       metav1.ObjectMeta{Name: node, Namespace: metav1.NamespaceDefault},
		StorageClassName: localClass,
		NodeTopology:     &metav1.LabelSelector{MatchLabels: rig.Labels{rig.HostKey: node}},
		Capacity:         resource.NewQuantity(poolBytes, resource.BinarySI),
	}
}

func localRegistration(node string) storagev1.CSINodeDriver {
	return storagev1.CSINodeDriver{Name: localDriver, NodeID: node, TopologyKeys: []string{rig.HostKey}}
}

// claims are those that the stage's pods mount. The stranded pods' are part of the setting.
func (w workload) claims(s stage, count int) batch {
	if w == plain || s == stranded {
		return batch{}
	}
	return batch{count, func(i int) []rig.Fixture {
		claim := rig.Claim(s.name(i)).WithLabels(rig.Labels{labelStage: string(s)})
		switch w {
		case bound, outage:
			claim = rig.Disk(s.name(i), zoneOf(i))
		case capacity:
			claim.WithClass(localClass)
		}
		return []rig.Fixture{claim}
	}}
}

func (w workload) pods(s stage, count int, by scheduler) batch {
	return batch{count, func(i int) []rig.Fixture {
		name, app := s.name(i), s.name(i/podsPerApp)
		pod := rig.Pod(name).WithLabels(rig.App(app))
		if w != plain {
			spread := rig.HardSpread(app)
			if w == bound || w == outage {
				spread.WhenUnsatisfiable = v1.ScheduleAnyway
			}
			pod = rig.Pod(name, name).WithSpread(spread)
		}
		if by == stock {
			pod.ScheduledBy(v1.DefaultSchedulerName)
		}
		return []rig.Fixture{pod.WithLabels(rig.Labels{labelStage: string(s)})}
	}}
}

// provisioned are the volumes that the driver may have made for the stage's claims.
func (w workload) provisioned(s stage, count int) batch {
	if w != fresh && w != capacity {
		return batch{}
	}
	return batch{count, func(i int) []rig.Fixture { return []rig.Fixture{rig.Raw{rig.Disk(s.name(i)).Volume}} }}
}
