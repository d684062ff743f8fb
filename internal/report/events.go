package report

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	recordutil "k8s.io/client-go/tools/record/util"

	"zonewise.dev/zonewise/internal/demand"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// A pod's events of one reason follow each other at once at first. The pause
// then doubles, so that numbers which keep changing do not flood the API server.
const (
	firstPause   = 250 * time.Millisecond
	longestPause = 5 * time.Minute
	maxMessage   = 1000
)

type telling struct {
	message string
	at      time.Time
	pause   time.Duration
}

// tell reports the sentences of the pod's verdict that it has not been told yet.
func (b *Board) tell(ctx context.Context, pod *v1.Pod) error {
	b.mu.Lock()
	e := b.entries[pod.UID]
	if e == nil || e.verdict == nil || pod.Spec.NodeName != "" {
		b.mu.Unlock()
		return nil
	}
	sentences := e.verdict.Sentences
	b.mu.Unlock()

	// Only the worker that holds the pod's name uses e.told.
	for reason, told := range e.told {
		if !slices.ContainsFunc(sentences, func(s demand.Sentence) bool { return s.Reason == reason }) {
			told.message = ""
		}
	}
	for _, s := range sentences {
		told := e.told[s.Reason]
		if told == nil {
			told = &telling{}
			e.told[s.Reason] = told
		}
		if told.message == s.Message {
			continue
		}
		quiet := time.Since(told.at)
		if quiet < told.pause {
			b.queue.AddAfter(types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}, told.pause-quiet)
			continue
		}
		about := v1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}
		if err := Event(ctx, b.client, about, s); err != nil {
			return err
		}
		if told.pause = min(2*told.pause, longestPause); quiet > 2*told.pause {
			told.pause = firstPause
		}
		told.message, told.at = s.Message, time.Now()
	}
	return nil
}

// Event reports a sentence about an object. It does not use an EventRecorder,
// which folds events of one reason into a series that keeps the first one's message.
func Event(ctx context.Context, client kubernetes.Interface, about v1.ObjectReference, s demand.Sentence) error {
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
	case v1alpha1.EventNeedsZone, v1alpha1.EventWaitingForNode, v1alpha1.EventNodeOrdered, v1alpha1.EventZoneAvailable:
		event.Type = v1.EventTypeNormal
	}
	_, err := client.CoreV1().Events(event.Namespace).Create(ctx, event, metav1.CreateOptions{})
	return err
}
