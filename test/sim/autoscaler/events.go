package autoscaler

import (
	"context"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// A subject is what the real autoscaler's recorder throttles events by.
type subject struct {
	pod    types.UID
	reason string
}

type sentEvent struct {
	*v1.Event
	at time.Duration
}

// tell reports an event on a pod as the real recorder does. For eventInterval it drops all further
// events of that reason, even with another message. After that, a repeat raises the old event's count.
func (m *Model) tell(ctx context.Context, pod *v1.Pod, reason, message string) (err error) {
	key, now, events := subject{pod.UID, reason}, metav1.Now(), m.kube.CoreV1().Events(pod.Namespace)
	last, told := m.told[key]
	if told && m.now < last.at+eventInterval {
		return nil
	}
	var event *v1.Event
	repeat := told && last.Message == message
	if repeat {
		patch := fmt.Appendf(nil, `{"count":%d,"lastTimestamp":%q}`, last.Count+1, now.UTC().Format(time.RFC3339))
		event, err = events.Patch(ctx, last.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	if !repeat || apierrors.IsNotFound(err) {
		event, err = events.Create(ctx, &v1.Event{
			ObjectMeta: metav1.ObjectMeta{GenerateName: pod.Name + "-"},
			InvolvedObject: v1.ObjectReference{
				APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, ResourceVersion: pod.ResourceVersion,
			},
			Type: v1.EventTypeNormal, Reason: reason, Message: message,
			Source: v1.EventSource{Component: component}, ReportingController: component,
			Count: 1, FirstTimestamp: now, LastTimestamp: now,
		}, metav1.CreateOptions{})
	}
	if err == nil {
		m.told[key] = sentEvent{event, m.now}
	}
	return err
}
