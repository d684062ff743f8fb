package rig

import (
	"fmt"
	"maps"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// PodBuilder builds a pod.
type PodBuilder struct{ *v1.Pod }

// Pod builds a pod for zonewise that requests 100m and 64Mi, mounts the claims, and has no grace period.
func Pod(name string, claims ...string) *PodBuilder {
	b := &PodBuilder{&v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: metav1.NamespaceDefault, Labels: Labels{}},
		Spec: v1.PodSpec{
			SchedulerName:                 v1alpha1.SchedulerName,
			TerminationGracePeriodSeconds: new(int64(0)),
			Containers:                    []v1.Container{{Name: "main", Image: "pause", Resources: v1.ResourceRequirements{Requests: v1.ResourceList{}}}},
		},
	}}
	for _, claim := range claims {
		b.withClaim(claim)
	}
	return b.WithRequest(v1.ResourceCPU, "100m").WithRequest(v1.ResourceMemory, "64Mi")
}

func (b *PodBuilder) withClaim(claim string) {
	b.WithVolume(v1.VolumeSource{PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: claim}})
}

// WithVolume adds a volume. They are named v0, v1 and so on.
func (b *PodBuilder) WithVolume(source v1.VolumeSource) *PodBuilder {
	b.Spec.Volumes = append(b.Spec.Volumes, v1.Volume{Name: "v" + strconv.Itoa(len(b.Spec.Volumes)), VolumeSource: source})
	return b
}

// WithRequest sets the container's request of a resource.
func (b *PodBuilder) WithRequest(name v1.ResourceName, amount string) *PodBuilder {
	b.Spec.Containers[0].Resources.Requests[name] = resource.MustParse(amount)
	return b
}

// InNamespace moves the pod.
func (b *PodBuilder) InNamespace(namespace string) *PodBuilder {
	b.Namespace = namespace
	return b
}

// ScheduledBy names another scheduler, such as v1.DefaultSchedulerName.
func (b *PodBuilder) ScheduledBy(scheduler string) *PodBuilder {
	b.Spec.SchedulerName = scheduler
	return b
}

// OnNode makes a pod that is bound from the start.
func (b *PodBuilder) OnNode(node string) *PodBuilder {
	b.Spec.NodeName = node
	return b
}

// WithLabels adds labels.
func (b *PodBuilder) WithLabels(labels Labels) *PodBuilder {
	maps.Copy(b.Labels, labels)
	return b
}

// WithAnnotation adds an annotation.
func (b *PodBuilder) WithAnnotation(key, value string) *PodBuilder {
	metav1.SetMetaDataAnnotation(&b.ObjectMeta, key, value)
	return b
}

// WithNodeSelector requires nodes with the labels.
func (b *PodBuilder) WithNodeSelector(labels Labels) *PodBuilder {
	b.Spec.NodeSelector = labels
	return b
}

// WithNodeAffinity requires nodes that match one of the terms.
func (b *PodBuilder) WithNodeAffinity(terms ...v1.NodeSelectorTerm) *PodBuilder {
	b.affinity().NodeAffinity = &v1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &v1.NodeSelector{NodeSelectorTerms: terms}}
	return b
}

// WithAntiAffinity keeps the pod out of every domain of the key that has a pod of the app.
func (b *PodBuilder) WithAntiAffinity(app, key string) *PodBuilder {
	b.affinity().PodAntiAffinity = &v1.PodAntiAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: []v1.PodAffinityTerm{{TopologyKey: key, LabelSelector: appSelector(app)}},
	}
	return b
}

func (b *PodBuilder) affinity() *v1.Affinity {
	if b.Spec.Affinity == nil {
		b.Spec.Affinity = &v1.Affinity{}
	}
	return b.Spec.Affinity
}

// Tolerating tolerates every taint with the key.
func (b *PodBuilder) Tolerating(key string) *PodBuilder {
	b.Spec.Tolerations = append(b.Spec.Tolerations, v1.Toleration{Key: key, Operator: v1.TolerationOpExists})
	return b
}

// WithPriority names a PriorityClass.
func (b *PodBuilder) WithPriority(class string) *PodBuilder {
	b.Spec.PriorityClassName = class
	return b
}

// WithSpread adds a constraint, and gives the pod the labels that it selects.
func (b *PodBuilder) WithSpread(constraint v1.TopologySpreadConstraint) *PodBuilder {
	b.Spec.TopologySpreadConstraints = append(b.Spec.TopologySpreadConstraints, constraint)
	return b.WithLabels(constraint.LabelSelector.MatchLabels)
}

// With makes any other change.
func (b *PodBuilder) With(edit func(*v1.Pod)) *PodBuilder {
	edit(b.Pod)
	return b
}

// Objects implements Fixture.
func (b *PodBuilder) Objects() []client.Object { return Raw{b.Pod} }

// App returns the label that HardSpread, WithAntiAffinity and StatefulSet select.
func App(name string) Labels { return Labels{"app": name} }

func appSelector(name string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: App(name)}
}

// HardSpread keeps an app's pods within a skew of one across zones.
func HardSpread(app string) v1.TopologySpreadConstraint {
	return v1.TopologySpreadConstraint{MaxSkew: 1, TopologyKey: ZoneKey, WhenUnsatisfiable: v1.DoNotSchedule, LabelSelector: appSelector(app)}
}

// SetBuilder builds a StatefulSet.
type SetBuilder struct{ *appsv1.StatefulSet }

// StatefulSet builds a parallel set with the name and namespace of the template, whose pods get the
// label App(name). Replica i mounts the claim "data-<name>-<i>", which is as Claim builds it.
func StatefulSet(template *PodBuilder, replicas int32) *SetBuilder {
	name := template.Name
	template.WithLabels(App(name))
	b := &SetBuilder{&appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: template.Namespace},
		Spec: appsv1.StatefulSetSpec{
			Replicas: &replicas, PodManagementPolicy: appsv1.ParallelPodManagement, Selector: appSelector(name),
			Template: v1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: template.Labels, Annotations: template.Annotations},
				Spec:       template.Spec,
			},
		},
	}}
	return b.WithClaims(Claim("data"))
}

// WithClaims replaces the claim templates.
func (b *SetBuilder) WithClaims(claims ...*ClaimBuilder) *SetBuilder {
	b.Spec.VolumeClaimTemplates = nil
	for _, claim := range claims {
		b.Spec.VolumeClaimTemplates = append(b.Spec.VolumeClaimTemplates,
			v1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: claim.Name}, Spec: claim.Spec})
	}
	return b
}

// Objects implements Fixture.
func (b *SetBuilder) Objects() []client.Object { return Raw{b.StatefulSet} }

// Replica builds a pod as the controller would, for a cluster that runs none. The set must have
// been created, and the pod's claims come from ReplicaClaim or ReplicaDisk.
func (b *SetBuilder) Replica(ordinal int) *PodBuilder {
	template := b.Spec.Template.DeepCopy()
	pod := &PodBuilder{&v1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}}
	pod.Name, pod.Namespace = fmt.Sprintf("%s-%d", b.Name, ordinal), b.Namespace
	pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(b.StatefulSet, appsv1.SchemeGroupVersion.WithKind("StatefulSet"))}
	for i := range b.Spec.VolumeClaimTemplates {
		pod.withClaim(b.claimName(i, ordinal))
	}
	return pod.WithLabels(Labels{appsv1.PodIndexLabel: strconv.Itoa(ordinal), appsv1.StatefulSetPodNameLabel: pod.Name})
}

// ReplicaClaim builds a replica's unbound claim from the first template.
func (b *SetBuilder) ReplicaClaim(ordinal int) *ClaimBuilder {
	return b.likeTemplate(Claim(b.claimName(0, ordinal)))
}

// ReplicaDisk builds a replica's claim from the first template, bound to a disk in the zone.
func (b *SetBuilder) ReplicaDisk(ordinal int, zone string) *ClaimBuilder {
	return b.likeTemplate(Disk(b.claimName(0, ordinal), zone))
}

func (b *SetBuilder) claimName(template, ordinal int) string {
	return fmt.Sprintf("%s-%s-%d", b.Spec.VolumeClaimTemplates[template].Name, b.Name, ordinal)
}

func (b *SetBuilder) likeTemplate(claim *ClaimBuilder) *ClaimBuilder {
	spec := b.Spec.VolumeClaimTemplates[0].Spec
	return claim.InNamespace(b.Namespace).WithLabels(App(b.Name)).WithClass(*spec.StorageClassName).WithSize(spec.Resources.Requests.Storage().String())
}
