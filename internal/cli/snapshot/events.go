package snapshot

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// scaleUps has the reasons of the events that Cluster Autoscaler and Karpenter record on a
// pod. The value is true if the event announces a node for the pod.
var scaleUps = map[string]bool{"TriggeredScaleUp": true, "Nominated": true, string(v1alpha1.EventNotTriggerScaleUp): false}

func (b *builder) addEvent(event *v1.Event) {
	about := event.InvolvedObject
	if _, isScaleUp := scaleUps[event.Reason]; about.Kind == string(cluster.Pod) && (isScaleUp || b.isSubject(about.Namespace, about.Name)) {
		event.ManagedFields = nil
		key := cluster.Key(about.Namespace, about.Name)
		b.snapshot.events[key] = append(b.snapshot.events[key], event)
	}
}

// EventsOf returns the pod's events, the latest first. For a pod that is not one of the
// Subjects, the snapshot keeps only the autoscalers' events.
func (s *Snapshot) EventsOf(pod *v1.Pod) []*v1.Event {
	events := slices.DeleteFunc(slices.Clone(s.events[cluster.Key(pod.Namespace, pod.Name)]), func(e *v1.Event) bool {
		return e.InvolvedObject.UID != "" && e.InvolvedObject.UID != pod.UID
	})
	slices.SortStableFunc(events, func(a, b *v1.Event) int { return LastSeen(a).Compare(LastSeen(b)) })
	slices.Reverse(events)
	return events
}

// AnnouncedScaleUp returns the latest event in which an autoscaler announced a node for the pod, and the time of the
// first such event since it last declined. The event is nil if there is none, or if the autoscaler has declined since.
func (s *Snapshot) AnnouncedScaleUp(pod *v1.Pod) (announcement *v1.Event, since time.Time) {
	for _, event := range s.EventsOf(pod) {
		announces, isScaleUp := scaleUps[event.Reason]
		if !isScaleUp {
			continue
		}
		if !announces {
			break
		}
		if announcement == nil {
			announcement, since = event, LastSeen(event)
		}
		for _, at := range []time.Time{LastSeen(event), event.FirstTimestamp.Time, event.EventTime.Time} {
			if !at.IsZero() && at.Before(since) {
				since = at
			}
		}
	}
	return announcement, since
}

// LastSeen returns when the event last happened. The core and events.k8s.io APIs record that in different fields.
func LastSeen(event *v1.Event) time.Time {
	times := []time.Time{event.CreationTimestamp.Time, event.LastTimestamp.Time, event.EventTime.Time}
	if event.Series != nil {
		times = append(times, event.Series.LastObservedTime.Time)
	}
	return slices.MaxFunc(times, time.Time.Compare)
}
