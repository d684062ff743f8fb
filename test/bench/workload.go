package main

import (
	"fmt"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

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
	// local pods have a hard zone spread, and a claim that binds to one of many static PVs, each local to one node.
	local workload = "local"
	// hostname pods have no volume, and are one app with a hard spread over zones and another over nodes.
	hostname workload = "hostname"
	// statefulSets are the replicas of StatefulSets with new claims and no constraint, so that disk spread places them.
	statefulSets workload = "statefulsets"
	// restart is the replicas of StatefulSets with disks, which are all deleted and made again.
	restart workload = "restart"
	// bystanders is claims that get bound, while pods that do not use them wait for a zone that has no node.
	bystanders workload = "bystanders"
	// wakeUp is the replicas of StatefulSets whose disks are in zones that have no node, until the nodes come.
	wakeUp workload = "wakeup"
)

var allWorkloads = []workload{plain, bound, fresh, capacity, local, hostname, statefulSets, restart, outage, bystanders, wakeUp}

const (
	podsPerApp = 30
	// waitingApps is how many apps the pods of bystanders belong to.
	waitingApps = 10
	// mostOrders is the most that a NodeGroup may allow in an hour. One namespace gets nine tenths of them.
	mostOrders = 1000
	// labelStage picks the pods and claims of one stage of a run.
	labelStage = "stage"

	lostZone    = "d"
	staticClass = "static"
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
	asleep   stage = "asleep"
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
	case local:
		return []batch{once(func() []fx.Fixture {
			return []fx.Fixture{fx.Class(staticClass).WithDriver(storagehelpers.NotSupportedProvisioner)}
		})}
	case outage:
		return []batch{{b.waiting, func(i int) []fx.Fixture { return []fx.Fixture{fx.Disk(stranded.name(i), lostZone)} }}}
	default:
		return nil
	}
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

func (s stage) labels() fx.Labels { return fx.Labels{labelStage: string(s)} }

// objects returns the stage's pods, and the storage that must exist before them.
func (w workload) objects(s stage, count int, by scheduler, o options) (storage, pods batch) {
	storage, pod := w.builders(s, count, by, o)
	return storage, podsOf(count, pod)
}

func podsOf(count int, pod func(i int) *fx.PodBuilder) batch {
	return batch{count, func(i int) []fx.Fixture { return []fx.Fixture{pod(i)} }}
}

// builders is like objects, but returns a function that builds each pod.
func (w workload) builders(s stage, count int, by scheduler, o options) (storage batch, _ func(i int) *fx.PodBuilder) {
	pod := func(i int) *fx.PodBuilder { return w.pod(s, i) }
	switch {
	case s == asleep:
		storage, pod = replicas(s, count, func(i int) string { return emptyZones[i%len(emptyZones)] })
	case w == statefulSets:
		storage, pod = replicas(s, count, func(int) string { return "" })
	case w == restart:
		storage, pod = replicas(s, count, func(i int) string { return zoneOf(i % o.nodes) })
	case w == local:
		storage = localDisks(s, count, o)
	case w == fresh || w == capacity || w == bound || w == outage && s != stranded: // The stranded pods' disks are part of the setting.
		storage = batch{count, func(i int) []fx.Fixture { return []fx.Fixture{w.claim(s, i)} }}
	}
	return storage, func(i int) *fx.PodBuilder {
		built := pod(i).WithLabels(s.labels())
		if by == stock {
			built.ScheduledBy(v1.DefaultSchedulerName)
		}
		return built
	}
}

func (w workload) claim(s stage, i int) *fx.ClaimBuilder {
	claim := fx.Claim(s.name(i)).WithLabels(s.labels())
	switch w {
	case bound, outage:
		return fx.Disk(s.name(i), zoneOf(i))
	case capacity:
		return claim.WithClass(localClass)
	case local:
		return claim.WithClass(staticClass)
	default:
		return claim
	}
}

func (w workload) pod(s stage, i int) *fx.PodBuilder {
	name, app := s.name(i), s.name(i/podsPerApp)
	pod, spread := fx.Pod(name), fx.HardSpread(app)
	switch {
	case w == bound || w == outage:
		spread.WhenUnsatisfiable = v1.ScheduleAnyway
		return pod.WithClaims(name).WithSpread(spread)
	case w == fresh || w == capacity || w == local:
		return pod.WithClaims(name).WithSpread(spread)
	case w == hostname:
		// With a skew of 1, the two constraints could rule out every node where the zones differ in size.
		overNodes := fx.HardSpread(string(s))
		overNodes.TopologyKey, overNodes.MaxSkew = fx.HostKey, 2
		return pod.WithSpread(overNodes).WithSpread(fx.HardSpread(string(s))).WithLabels(fx.App(string(s)))
	case w == bystanders && s == stranded:
		// The lost zone is one of the domains, so each app binds one pod in every other zone, and the rest wait.
		app = s.name(i % waitingApps)
		spread = fx.HardSpread(app)
		spread.MinDomains = new(int32(len(zones) + 1))
		return pod.WithSpread(spread).WithLabels(fx.App(app))
	default:
		return pod.WithLabels(fx.App(app))
	}
}

// localDisks are the stage's claims, and o.free PVs for each, which are dealt to the nodes in turn.
func localDisks(s stage, count int, o options) batch {
	return batch{count, func(i int) []fx.Fixture {
		part := []fx.Fixture{local.claim(s, i)}
		for j := i * o.free; j < (i+1)*o.free; j++ {
			// Whole rounds of the zones give each zone its share.
			node := nodeName(j % (o.nodes - o.nodes%len(zones)))
			part = append(part, fx.Disk("free-"+s.name(j)).WithClass(staticClass).WithVolumeLabels(s.labels()).WithTerms(fx.In(fx.HostKey, node)).
				WithSource(v1.PersistentVolumeSource{Local: &v1.LocalVolumeSource{Path: "/mnt/" + s.name(j)}}).AvailableVolume())
		}
		return part
	}}
}

// replicas returns the stage's StatefulSets with their claims, and a builder of their pods. A pod names its set by its
// UID, so it can be built only once the sets are created. diskIn returns the zone of a replica's disk, or "" for a new claim.
func replicas(s stage, count int, diskIn func(i int) string) (batch, func(i int) *fx.PodBuilder) {
	sets := make([]*fx.SetBuilder, (count+podsPerApp-1)/podsPerApp)
	for i := range sets {
		sets[i] = fx.StatefulSet(fx.Pod(s.name(i)), int32(min(podsPerApp, count-i*podsPerApp)))
	}
	storage := batch{len(sets), func(i int) []fx.Fixture {
		part := []fx.Fixture{sets[i]}
		for ordinal := range int(*sets[i].Spec.Replicas) {
			if zone := diskIn(i*podsPerApp + ordinal); zone != "" {
				part = append(part, sets[i].ReplicaDisk(ordinal, zone))
			} else {
				claim := sets[i].ReplicaClaim(ordinal)
				claim.Labels[labelStage] = string(s)
				part = append(part, claim)
			}
		}
		return part
	}}
	return storage, func(i int) *fx.PodBuilder { return sets[i/podsPerApp].Replica(i % podsPerApp) }
}
