package main

import (
	"fmt"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fx "zonewise.dev/zonewise/test/fixture"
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
		return []batch{once(func() []fx.Fixture {
			driver := &storagev1.CSIDriver{
				ObjectMeta: metav1.ObjectMeta{Name: localDriver},
				Spec:       storagev1.CSIDriverSpec{AttachRequired: new(false), StorageCapacity: new(true)},
			}
			return []fx.Fixture{fx.Raw{driver}, fx.Class(localClass).WithDriver(localDriver)}
		}), {b.nodes, func(i int) []fx.Fixture { return []fx.Fixture{fx.Raw{pool(nodeName(i))}} }}}
	case outage:
		return []batch{{b.waiting, func(i int) []fx.Fixture { return []fx.Fixture{fx.Disk(stranded.name(i), lostZone)} }}}
	default:
		return nil
	}
}

// lostGroup can give nodes in the lost zone, so that zonewise plans for the stranded pods. No node ever comes.
func lostGroup() batch {
	return once(func() []fx.Fixture {
		return []fx.Fixture{fx.Group("lost", lostZone).WithLabels(fx.Labels{"pool": "lost"}).
			WithResource(v1.ResourceCPU, "8").WithResource(v1.ResourceMemory, "32Gi").WithResource("attachable-volumes-aws-ebs", "25")}
	})
}

func pool(node string) *storagev1.CSIStorageCapacity {
	return &storagev1.CSIStorageCapacity{
		ObjectMeta:       metav1.ObjectMeta{Name: node, Namespace: metav1.NamespaceDefault},
		StorageClassName: localClass,
		NodeTopology:     &metav1.LabelSelector{MatchLabels: fx.Labels{fx.HostKey: node}},
		Capacity:         resource.NewQuantity(poolBytes, resource.BinarySI),
	}
}

func localRegistration(node string) storagev1.CSINodeDriver {
	return storagev1.CSINodeDriver{Name: localDriver, NodeID: node, TopologyKeys: []string{fx.HostKey}}
}

// claims are those that the stage's pods mount. The stranded pods' are part of the setting.
func (w workload) claims(s stage, count int) batch {
	if w == plain || s == stranded {
		return batch{}
	}
	return batch{count, func(i int) []fx.Fixture {
		claim := fx.Claim(s.name(i)).WithLabels(fx.Labels{labelStage: string(s)})
		switch w {
		case bound, outage:
			claim = fx.Disk(s.name(i), zoneOf(i))
		case capacity:
			claim.WithClass(localClass)
		}
		return []fx.Fixture{claim}
	}}
}

func (w workload) pods(s stage, count int, by scheduler) batch {
	return batch{count, func(i int) []fx.Fixture {
		name, app := s.name(i), s.name(i/podsPerApp)
		pod := fx.Pod(name).WithLabels(fx.App(app))
		if w != plain {
			spread := fx.HardSpread(app)
			if w == bound || w == outage {
				spread.WhenUnsatisfiable = v1.ScheduleAnyway
			}
			pod = fx.Pod(name, name).WithSpread(spread)
		}
		if by == stock {
			pod.ScheduledBy(v1.DefaultSchedulerName)
		}
		return []fx.Fixture{pod.WithLabels(fx.Labels{labelStage: string(s)})}
	}}
}

// provisioned are the volumes that the driver may have made for the stage's claims.
func (w workload) provisioned(s stage, count int) batch {
	if w != fresh && w != capacity {
		return batch{}
	}
	return batch{count, func(i int) []fx.Fixture { return []fx.Fixture{fx.Raw{fx.Disk(s.name(i)).Volume}} }}
}
