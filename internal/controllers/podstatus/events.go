package podstatus

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	recordutil "k8s.io/client-go/tools/record/util"
	"k8s.io/klog/v2"

	"zonewise.dev/zonewise/internal/simulator/demand"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// The first event of each reason on a pod is sent at once. The pause before the next then doubles each time, so that a
// message with a changing number in it does not flood the API server.
const (
	firstPause   = 250 * time.Millisecond
	longestPause = 5 * time.Minute
	maxMessage   = 1000
)

// sentEvent is the last event of one reason that was sent for a pod, and the pause before the next.
type sentEvent struct {
	message string
	at      time.Time
	pause   time.Duration
}

// tell sends an event for each sentence of the pod's verdict that has not been sent yet.
func (w *Writer) tell(ctx context.Context, pod *v1.Pod) error {
	w.mu.Lock()
	e := w.entries[pod.UID]
	if e == nil || e.verdict == nil || pod.Spec.NodeName != "" {
		w.mu.Unlock()
		return nil
	}
	sentences := e.verdict.Sentences
	w.mu.Unlock()

	// e.told needs no lock: the work queue gives a pod to one worker at a time.
	for reason, told := range e.told {
		if !slices.ContainsFunc(sentences, func(s demand.Sentence) bool { return s.Reason == reason }) {
			told.message = ""
		}
	}
	for _, s := range sentences {
		told := e.told[s.Reason]
		if told == nil {
			told = &sentEvent{}
			e.told[s.Reason] = told
		}
		if told.message == s.Message {
			continue
		}
		quiet := time.Since(told.at)
		if quiet < told.pause {
			w.queue.AddAfter(types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}, told.pause-quiet)
			continue
		}
		about := v1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}
		if err := w.event(ctx, about, s); err != nil {
			return err
		}
		if told.pause = min(2*told.pause, longestPause); quiet > 2*told.pause {
			told.pause = firstPause
		}
		told.message, told.at = s.Message, time.Now()
	}
	return nil
}

// notice is an event about a NodeGroup that has yet to be sent.
type notice struct {
	about    v1.ObjectReference
	sentence demand.Sentence
}

const maxNotices = 4096

// Announce sends an event about a NodeGroup. It never blocks, and drops the event if too many are queued. The group's
// status has the same information.
func (w *Writer) Announce(about v1.ObjectReference, s demand.Sentence) {
	select {
	case w.notices <- notice{about, s}:
	default:
	}
}

func (w *Writer) announce(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case n := <-w.notices:
			if err := w.event(ctx, n.about, n.sentence); err != nil {
				klog.FromContext(ctx).Error(err, "Could not report an event", "about", n.about.Name, "message", n.sentence.Message)
			}
		}
	}
}

// event reports a sentence about an object. It does not use an EventRecorder,
// which folds events of one reason into a series that keeps the first one's message.
func (w *Writer) event(ctx context.Context, about v1.ObjectReference, s demand.Sentence) error {
	now := metav1.Now()
	event := &v1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: recordutil.GenerateEventName(about.Name, now.UnixNano()), Namespace: about.Namespace},
		InvolvedObject: about, Type: v1.EventTypeWarning, Reason: string(s.Reason),
		Message: fmt.Sprintf("%.*s", maxMessage, strings.Join(strings.Fields(s.Message), " ")),
		Source:  v1.EventSource{Component: v1alpha1.SchedulerName}, ReportingController: v1alpha1.SchedulerName,
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
	if event.Namespace == "" {
		event.Namespace = metav1.NamespaceDefault
	}
	switch s.Reason {
	case v1alpha1.EventNeedsZone, v1alpha1.EventLeftToAutoscaler, v1alpha1.EventWaitingForNode, v1alpha1.EventNodeOrdered, v1alpha1.EventZoneAvailable:
		event.Type = v1.EventTypeNormal
	}
	_, err := w.client.CoreV1().Events(event.Namespace).Create(ctx, event, metav1.CreateOptions{})
	return err
}
