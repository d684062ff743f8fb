package history

import (
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/utils/ptr"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// Line is one event of a history, in words.
type Line struct {
	At   time.Time
	Text string
}

// Story returns, in order of time, the faults and all that happened to the objects with the given names. With none, it returns everything.
func (h *History) Story(subjects ...string) []Line {
	var lines []Line
	add := func(at time.Time, text string, about ...string) {
		if len(subjects) == 0 || len(about) == 0 || slices.ContainsFunc(about, func(name string) bool { return name != "" && slices.Contains(subjects, name) }) {
			lines = append(lines, Line{at, text})
		}
	}
	for _, note := range h.Notes {
		if note.Kind == Step {
			add(note.At, "step: "+note.Text, strings.Fields(note.Text)...)
		} else {
			add(note.At, strings.ToUpper(string(note.Kind))+": "+note.Text)
		}
	}
	last := map[string]string{}
	for _, w := range h.Writes {
		state, related := describe(&w)
		if key := string(w.Object.GetUID()); w.Deleted || last[key] != state {
			if last[key] = state; w.Deleted {
				state = "deleted"
			}
			add(w.At, fmt.Sprintf("@%d %s %s: %s", w.Revision, w.Resource, w.Object.GetName(), state), append(related, w.Object.GetName())...)
		}
	}
	for _, call := range h.Calls {
		text := fmt.Sprintf("%s: %s %s %s %s %s = %d", call.Replica, call.Method, call.Resource, call.Name, call.Subresource, call.Node, call.Status)
		if call.Lost {
			text += ", reply lost"
		}
		add(call.At, strings.Join(strings.Fields(text), " "), call.Name, call.Node)
	}
	for _, launch := range h.Launches {
		add(launch.At, fmt.Sprintf("AWS launched %s of %s in %s", launch.ID, launch.AutoScalingGroup, launch.Zone), launch.AutoScalingGroup)
	}
	slices.SortStableFunc(lines, func(a, b Line) int { return a.At.Compare(b.At) })
	return lines
}

// describe says what matters of an object, and names those that it bears on.
func describe(w *Write) (state string, related []string) {
	switch o := w.Object.(type) {
	case *v1.Pod:
		return describePod(o)
	case *v1.Node:
		return fmt.Sprintf("zone %s, taints %v, mark %q", o.Labels[v1.LabelTopologyZone], o.Spec.Taints, o.Annotations[v1alpha1.AnnotationScaleDownMark]), nil
	case *v1.Event:
		return fmt.Sprintf("%s: %.300s", o.Reason, o.Message), []string{o.InvolvedObject.Name}
	case *v1.PersistentVolumeClaim:
		node := o.Annotations["volume.kubernetes.io/selected-node"]
		return fmt.Sprintf("%s of %s, selected-node %q, volume %q", o.Spec.Resources.Requests.Storage(), ptr.Deref(o.Spec.StorageClassName, ""), node, o.Spec.VolumeName),
			[]string{node, strings.TrimPrefix(o.Name, "data-")}
	case *storagev1.CSINode:
		return fmt.Sprintf("%d drivers", len(o.Spec.Drivers)), nil
	case *storagev1.VolumeAttachment:
		return ptr.Deref(o.Spec.Source.PersistentVolumeName, "") + " on " + o.Spec.NodeName, []string{o.Spec.NodeName}
	case *v1alpha1.NodeGroup:
		return describeGroup(o), nil
	}
	return fmt.Sprintf("generation %d", w.Object.GetGeneration()), nil
}

func describePod(pod *v1.Pod) (state string, related []string) {
	state = "on " + pod.Spec.NodeName
	if pod.Spec.NodeName == "" {
		state = fmt.Sprintf("waits for %v with %s CPU", pod.Spec.NodeSelector, pod.Spec.Containers[0].Resources.Requests.Cpu())
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == v1.PodScheduled && condition.Status == v1.ConditionFalse {
			state += ", " + condition.Reason
		}
	}
	if zones, ok := pod.Annotations[v1alpha1.AnnotationNeededZones]; ok {
		state += fmt.Sprintf(", needs %s for %s", zones, pod.Annotations[v1alpha1.AnnotationNeededReason])
	}
	if pod.Status.NominatedNodeName != "" {
		state += ", nominated to " + pod.Status.NominatedNodeName
	}
	if pod.DeletionTimestamp != nil {
		state += ", terminating"
	}
	for _, owner := range pod.OwnerReferences {
		related = append(related, owner.Name)
	}
	return state, append(related, pod.Spec.NodeName)
}

func describeGroup(group *v1alpha1.NodeGroup) string {
	state := fmt.Sprintf("generation %d, %d nodes, %d requests, %d refusals", group.Generation, group.Status.Nodes, len(group.Status.Requests), len(group.Status.Refusals))
	for _, r := range group.Status.Requests {
		if r.Outstanding() {
			state += fmt.Sprintf(", %s %s in %s for %s", r.ID, r.State, r.Zone, r.Namespace)
			if len(r.Alternatives) > 0 {
				state += " or from " + strings.Join(r.Alternatives, " or ")
			}
		}
	}
	for _, zone := range group.Status.Zones {
		for _, failure := range zone.Failures {
			state += fmt.Sprintf(", %s in %s at %s CPU", failure.Reason, zone.Name, failure.Size.Cpu())
			if failure.Namespace != "" {
				state += " for " + failure.Namespace
			}
		}
	}
	return state
}
