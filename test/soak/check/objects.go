package check

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	"zonewise.dev/zonewise/test/soak/history"
)

const (
	zoneKey      = v1.LabelTopologyZone
	selectedNode = "volume.kubernetes.io/selected-node"
)

func isPlaceholder(pod *v1.Pod) bool { return pod.Namespace == v1alpha1.PlaceholderNamespace }

func isOurs(pod *v1.Pod) bool { return pod.Spec.SchedulerName == v1alpha1.SchedulerName }

func isWaiting(pod *v1.Pod) bool { return pod.Spec.NodeName == "" && staying(pod) }

// isExpendable reports whether the pod is below the priority at which an autoscaler buys nodes.
func isExpendable(pod *v1.Pod) bool { return ptr.Deref(pod.Spec.Priority, 0) < priorityCutoff }

// reasonOf returns the reason of a PodScheduled condition that is False, or "".
func reasonOf(pod *v1.Pod) string {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == v1.PodScheduled && condition.Status == v1.ConditionFalse {
			return condition.Reason
		}
	}
	return ""
}

func claimsOf(pod *v1.Pod) (names []string) {
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			names = append(names, volume.PersistentVolumeClaim.ClaimName)
		}
	}
	return names
}

func requestOf(pod *v1.Pod, name v1.ResourceName) (milli int64) {
	for _, container := range pod.Spec.Containers {
		amount := container.Resources.Requests[name]
		milli += amount.MilliValue()
	}
	return milli
}

func selects(pod *v1.Pod, node labels.Set) bool {
	return labels.SelectorFromSet(pod.Spec.NodeSelector).Matches(node)
}

// matches is false for a selector that does not parse.
func matches(selector *v1alpha1.Selector, set labels.Set) bool {
	parsed, err := selector.Parse()
	return err == nil && parsed.Matches(set)
}

func isUsable(node *v1.Node) bool {
	return len(node.Spec.Taints) == 0 && !node.Spec.Unschedulable && slices.ContainsFunc(node.Status.Conditions, func(c v1.NodeCondition) bool {
		return c.Type == v1.NodeReady && c.Status == v1.ConditionTrue
	})
}

func isMember(group *v1alpha1.NodeGroup, node *v1.Node) bool {
	return labels.SelectorFromSet(v1alpha1.LabelSet(group.Spec.Labels)).Matches(labels.Set(node.Labels))
}

func labelsIn(group *v1alpha1.NodeGroup, zone string) labels.Set {
	return labels.Merge(v1alpha1.LabelSet(group.Spec.Labels), labels.Set{zoneKey: zone})
}

func (c *Checker) zoneOfNode(name string) string {
	if node := c.nodes.get("", name); node != nil {
		return node.first().Labels[zoneKey]
	}
	return ""
}

func zoneOfVolume(volume *v1.PersistentVolume) string {
	return volume.Spec.NodeAffinity.Required.NodeSelectorTerms[0].MatchExpressions[0].Values[0]
}

// A disk is the least that a view can have taken a claim to cost.
type disk struct {
	driver string
	// volume and zone are "" unless it is certainly bound.
	volume, zone      string
	slots, bytes, cpu int64
}

// diskOf returns false if the view may have lacked the claim.
func (v *view) diskOf(namespace, name string) (disk, bool) {
	claim, s := v.claims.get(namespace, name), v.of(history.Claims)
	if !claim.must(s, exists) {
		return disk{}, false
	}
	// Claims only grow, and stay bound.
	oldest := claim.during(s)[0]
	d := v.costOf(oldest)
	if volume, s := v.volumes.get("", oldest.Spec.VolumeName), v.of(history.Volumes); volume.must(s, exists) {
		d.volume, d.zone = oldest.Spec.VolumeName, zoneOfVolume(volume.first())
		d.bytes = max(d.bytes, volume.during(s)[0].Spec.Capacity.Storage().Value())
	}
	return d, true
}

// disksOf leaves out no claim: a pod is not placed by a replica that lacks one of its claims.
func (v *view) disksOf(pod *v1.Pod) (disks []disk) {
	for _, name := range claimsOf(pod) {
		if d, ok := v.diskOf(pod.Namespace, name); ok {
			disks = append(disks, d)
		} else if claim := v.claims.get(pod.Namespace, name); claim != nil {
			disks = append(disks, v.costOf(claim.first()))
		}
	}
	return disks
}

func (c *Checker) costOf(claim *v1.PersistentVolumeClaim) disk {
	class := c.classes.get("", *claim.Spec.StorageClassName).first()
	d := disk{driver: class.Provisioner, slots: 1, bytes: claim.Spec.Resources.Requests.Storage().Value()}
	var costs []struct {
		Name     v1.ResourceName   `json:"name"`
		Quantity resource.Quantity `json:"quantity"`
	}
	_ = yaml.Unmarshal([]byte(class.Annotations[v1alpha1.AnnotationNodeResources]), &costs) // A malformed one costs nothing.
	for _, cost := range costs {
		if cost.Name == v1.ResourceCPU {
			d.cpu = cost.Quantity.MilliValue()
		} else if strings.HasPrefix(string(cost.Name), v1.ResourceAttachableVolumesPrefix) {
			d.slots = cost.Quantity.Value()
		}
	}
	return d
}

// sum adds up the disks of one driver, or with "", of all.
func sum(disks []disk, driver string) (total disk) {
	for _, d := range disks {
		if driver == "" || d.driver == driver {
			total.slots, total.bytes, total.cpu = total.slots+d.slots, total.bytes+d.bytes, total.cpu+d.cpu
		}
	}
	return total
}

// zonesOfDisks returns the zones to which the pod's disks certainly tie it. More than one is a conflict.
func (v *view) zonesOfDisks(pod *v1.Pod) (zones []string) {
	for _, d := range v.disksOf(pod) {
		if d.zone != "" && !slices.Contains(zones, d.zone) {
			zones = append(zones, d.zone)
		}
	}
	return zones
}

// reaches reports whether the pod's disks may have allowed the zone.
func (v *view) reaches(pod *v1.Pod, zone string) bool {
	return !slices.ContainsFunc(v.zonesOfDisks(pod), func(tied string) bool { return tied != zone })
}
