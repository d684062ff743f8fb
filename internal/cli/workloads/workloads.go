// Package workloads decides which pods and claims make up one workload, also
// while its pods are absent. It imports the API, cluster, spread, volumes and zones.
package workloads

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/rules/spread"
	"zonewise.dev/zonewise/internal/rules/volumes"
	"zonewise.dev/zonewise/internal/rules/zones"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// labelSchedule is what the chart's admission policy selects on.
const labelSchedule = "zonewise.dev/schedule"

// Ref names an object.
type Ref struct {
	Kind      cluster.Kind `json:"kind"`
	Namespace string       `json:"namespace,omitempty"`
	Name      string       `json:"name"`
}

// RefTo returns the name of an object of the kind.
func RefTo(kind cluster.Kind, object metav1.Object) Ref {
	return Ref{kind, object.GetNamespace(), object.GetName()}
}

// String is as in "StatefulSet shop/db".
func (r Ref) String() string {
	return string(r.Kind) + " " + strings.TrimPrefix(cluster.Key(r.Namespace, r.Name), "/")
}

// Compare orders by namespace, then name.
func (r Ref) Compare(other Ref) int {
	return cmp.Or(cmp.Compare(r.Namespace, other.Namespace), cmp.Compare(r.Name, other.Name), cmp.Compare(r.Kind, other.Kind))
}

// Workload is a controller's pods and claims. A pod with no controller, or a claim with no pod, is one by itself.
type Workload struct {
	Ref
	// Size is the number of replicas that it asks for, or else that it has.
	Size int
	// Replicas is sorted by name.
	Replicas []Replica

	template *v1.PodTemplateSpec
	// optedIn is set if its namespace has the label by which the admission policy gives new pods to zonewise.
	optedIn bool
}

// Replica is a pod, or the claims that a pod will come back to.
type Replica struct {
	Name string
	// Pod is nil while it is absent.
	Pod     *v1.Pod
	Volumes volumes.List
}

// DiskZones returns where the replica's existing disks let it run.
func (r *Replica) DiskZones() zones.Set {
	set := zones.Any()
	for i := range r.Volumes {
		if v := &r.Volumes[i]; v.PV != nil {
			set = set.Intersect(v.Zones)
		}
	}
	return set
}

// NextPod returns a pod such as the workload would make, with the volumes' claims and no others. It is nil if nothing shows what that is like.
func (w *Workload) NextPod(list volumes.List) *v1.Pod {
	if w.template == nil {
		return nil
	}
	// No real pod has a space in its name.
	name := "next of " + w.Name
	pod := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: name, UID: types.UID(name), Labels: w.template.Labels, Annotations: w.template.Annotations},
		Spec:       w.template.Spec,
	}
	pod.Spec.NodeName, pod.Spec.Volumes = "", Mounts(list)
	if w.optedIn && pod.Labels[labelSchedule] != "false" && cmp.Or(pod.Spec.SchedulerName, v1.DefaultSchedulerName) == v1.DefaultSchedulerName {
		pod.Spec.SchedulerName = v1alpha1.SchedulerName
	}
	return pod
}

// Mounts returns the volumes of a pod that has these claims.
func Mounts(list volumes.List) (mounts []v1.Volume) {
	for i := range list {
		claim := &v1.PersistentVolumeClaimVolumeSource{ClaimName: list[i].ClaimName}
		mounts = append(mounts, v1.Volume{Name: claim.ClaimName, VolumeSource: v1.VolumeSource{PersistentVolumeClaim: claim}})
	}
	return mounts
}

// IsEphemeral reports whether the claim comes and goes with the pod, which may be nil.
func IsEphemeral(pod *v1.Pod, v *volumes.Volume) bool {
	return pod != nil && slices.ContainsFunc(pod.Spec.Volumes, func(own v1.Volume) bool {
		return own.Ephemeral != nil && volumes.ClaimName(pod, &own) == v.ClaimName
	})
}

// IsPlaceholder reports whether the pod only stands for a request.
func IsPlaceholder(pod *v1.Pod) bool {
	return pod.Namespace == v1alpha1.PlaceholderNamespace && pod.Labels[v1alpha1.LabelPlaceholder] != ""
}

// All returns the cluster's workloads, sorted.
func All(view *cluster.View) []*Workload {
	c := &collector{view: view, all: map[Ref]*Workload{}, taken: sets.New[string]()}
	pods := view.Pods.List()
	slices.SortFunc(pods, func(a, b *v1.Pod) int { return strings.Compare(a.Name, b.Name) })
	for _, pod := range pods {
		if !IsPlaceholder(pod) {
			c.addPod(pod)
		}
	}
	for _, set := range view.StatefulSets.List() {
		c.addStatefulSet(set)
	}
	for _, deployment := range view.Deployments.List() {
		c.addDeployment(deployment)
	}
	for _, w := range c.sorted() {
		c.addReplicaClaims(w)
	}
	// Nothing says which replica these are for, if any.
	for _, claim := range view.Claims.List() {
		c.addAbsent(RefTo(cluster.Claim, claim), claim.Name, claim.Name)
	}
	all := c.sorted()
	for _, w := range all {
		slices.SortFunc(w.Replicas, func(a, b Replica) int {
			return cmp.Or(cmp.Compare(len(a.Name), len(b.Name)), strings.Compare(a.Name, b.Name))
		})
		if w.Size < 0 {
			w.Size = len(w.Replicas)
		}
	}
	return all
}

type collector struct {
	view *cluster.View
	all  map[Ref]*Workload
	// taken are the claims that some replica has.
	taken sets.Set[string]
}

func (c *collector) sorted() []*Workload {
	return slices.SortedFunc(maps.Values(c.all), func(a, b *Workload) int { return a.Compare(b.Ref) })
}

func (c *collector) workload(ref Ref) *Workload {
	if c.all[ref] == nil {
		namespace := c.view.Namespaces.Get(ref.Namespace)
		c.all[ref] = &Workload{Ref: ref, Size: -1, optedIn: namespace != nil && namespace.Labels[labelSchedule] == "true"}
	}
	return c.all[ref]
}

// controllerOf returns the object itself if it has no controller.
func (c *collector) controllerOf(kind cluster.Kind, object metav1.Object) Ref {
	ref := RefTo(kind, object)
	if owner := metav1.GetControllerOfNoCopy(object); owner != nil {
		ref.Kind, ref.Name = cluster.Kind(owner.Kind), owner.Name
	}
	if set := c.view.ReplicaSets.Get(cluster.Key(ref.Namespace, ref.Name)); kind == cluster.Pod && ref.Kind == cluster.ReplicaSet && set != nil {
		return c.controllerOf(cluster.ReplicaSet, set)
	}
	return ref
}

func (c *collector) add(w *Workload, r Replica) {
	w.Replicas = append(w.Replicas, r)
	for i := range r.Volumes {
		c.taken.Insert(cluster.Key(w.Namespace, r.Volumes[i].ClaimName))
	}
}

func (c *collector) addPod(pod *v1.Pod) {
	w := c.workload(c.controllerOf(cluster.Pod, pod))
	if w.template == nil {
		w.template = &v1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}
	}
	c.add(w, Replica{Name: pod.Name, Pod: pod, Volumes: volumes.Of(c.view, pod)})
}

// addAbsent adds a replica with those of the claims that exist and that no other has, if there are any.
func (c *collector) addAbsent(ref Ref, name string, claims ...string) {
	r := Replica{Name: name}
	for _, claimName := range claims {
		key := cluster.Key(ref.Namespace, claimName)
		if claim := c.view.Claims.Get(key); claim != nil && claim.DeletionTimestamp == nil && !c.taken.Has(key) {
			r.Volumes = append(r.Volumes, volumes.OfClaim(c.view, claim))
		}
	}
	if len(r.Volumes) > 0 {
		c.add(c.workload(ref), r)
	}
}

func (c *collector) addStatefulSet(set *appsv1.StatefulSet) {
	w := c.workload(RefTo(cluster.StatefulSet, set))
	w.template, w.Size = &set.Spec.Template, int(ptr.Deref(set.Spec.Replicas, 1))
	for name, claims := range spread.ReplicasWithClaims(c.view, set) {
		if c.view.Pods.Get(cluster.Key(set.Namespace, name)) == nil {
			c.addAbsent(w.Ref, name, claims...)
		}
	}
}

func (c *collector) addDeployment(deployment *appsv1.Deployment) {
	w := c.workload(RefTo(cluster.Deployment, deployment))
	w.template, w.Size = &deployment.Spec.Template, int(ptr.Deref(deployment.Spec.Replicas, 1))
	var claims []string
	for _, volume := range w.template.Spec.Volumes {
		if source := volume.PersistentVolumeClaim; source != nil {
			claims = append(claims, source.ClaimName)
		}
	}
	c.addAbsent(w.Ref, w.Name, claims...)
}

// addReplicaClaims adds the absent replicas of an operator's pods.
func (c *collector) addReplicaClaims(w *Workload) {
	pod := w.NextPod(nil)
	if pod == nil {
		return
	}
	if selector := spread.ReplicaClaimsSelector(pod); selector != nil {
		for _, claim := range c.view.ClaimsMatching(w.Namespace, selector) {
			c.addAbsent(w.Ref, claim.Name, claim.Name)
		}
	}
}
