package snapshot

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// scaleUps are the reasons of the autoscalers' events on a pod, and whether each promises it a node.
var scaleUps = map[string]bool{"TriggeredScaleUp": true, "Nominated": true, string(v1alpha1.EventNotTriggerScaleUp): false}

func (b *builder) addEvent(event *v1.Event) {
	about := event.InvolvedObject
	if _, isScaleUp := scaleUps[event.Reason]; about.Kind == string(cluster.Pod) && (isScaleUp || b.isSubject(about.Namespace, about.Name)) {
		event.ManagedFields = nil
		key := cluster.Key(about.Namespace, about.Name)
		b.snapshot.events[key] = append(b.snapshot.events[key], event)
	}
}

// EventsOf returns the pod's events, the latest first. Unless it is one of the Subjects, those are only the autoscalers'.
func (s *Snapshot) EventsOf(pod *v1.Pod) []*v1.Event {
	events := slices.DeleteFunc(slices.Clone(s.events[cluster.Key(pod.Namespace, pod.Name)]), func(e *v1.Event) bool {
		return e.InvolvedObject.UID != "" && e.InvolvedObject.UID != pod.UID
	})
	slices.SortStableFunc(events, func(a, b *v1.Event) int { return LastSeen(a).Compare(LastSeen(b)) })
	slices.Reverse(events)
	return events
}

// Promise returns the event by which an autoscaler has promised the pod a node, and since when
// it has done so without a break. The event is nil if there is none, or the autoscaler has declined since.
func (s *Snapshot) Promise(pod *v1.Pod) (promise *v1.Event, since time.Time) {
	for _, event := range s.EventsOf(pod) {
		promises, isScaleUp := scaleUps[event.Reason]
		if !isScaleUp {
			continue
		}
		if !promises {
			break
		}
		if promise == nil {
			promise, since = event, LastSeen(event)
		}
		for _, at := range []time.Time{LastSeen(event), event.FirstTimestamp.Time, event.EventTime.Time} {
			if !at.IsZero() && at.Before(since) {
				since = at
			}
		}
	}
	return promise, since
}

// LastSeen returns when the event last happened, whichever API recorded it.
func LastSeen(event *v1.Event) time.Time {
	times := []time.Time{event.CreationTimestamp.Time, event.LastTimestamp.Time, event.EventTime.Time}
	if event.Series != nil {
		times = append(times, event.Series.LastObservedTime.Time)
	}
	return slices.MaxFunc(times, time.Time.Compare)
}
