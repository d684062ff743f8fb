package attachlimit

import (
	"maps"
	"slices"
	"time"

	storagev1 "k8s.io/api/storage/v1"
)

// detachTimeout is how long a preemptor waits for a node's unused attachments to go.
const detachTimeout = time.Minute

// A wait is one pod's wait for the unused attachments of one node.
type wait struct {
	until time.Time
	// nominated is set if preemption made room for the pod on the node, so that it waits for its own victims' disks.
	nominated bool
}

// waits are the waits of one pod, by node name. Those that have timed out stay, so that they do not start again.
type waits map[string]wait

// start begins the wait for a node unless the pod has had it already, and reports whether it did.
// A nomination begins a new wait, because the victims' disks have had no time to detach.
func (w waits) start(node string, nominated bool, now time.Time) bool {
	if old, ok := w[node]; ok && (old.nominated || !nominated) {
		return false
	}
	w[node] = wait{until: now.Add(detachTimeout), nominated: nominated}
	return true
}

func (w waits) timedOut(node string, now time.Time) bool {
	old, ok := w[node]
	return ok && !now.Before(old.until)
}

// evictedInVain reports whether the pod preempted others on the node, and their disks did not detach in time. Evicting
// more pods there is then unlikely to help.
func (w waits) evictedInVain(node string, now time.Time) bool {
	return w.timedOut(node, now) && w[node].nominated
}

// running returns the first node, by name, that the pod still waits for, or "".
func (w waits) running(now time.Time) string {
	for _, node := range slices.Sorted(maps.Keys(w)) {
		if !w.timedOut(node, now) {
			return node
		}
	}
	return ""
}

// hasStuckDetach reports whether one of the attachments has been detaching for longer than any pod would wait.
func hasStuckDetach(attachments []*storagev1.VolumeAttachment, now time.Time) bool {
	return slices.ContainsFunc(attachments, func(a *storagev1.VolumeAttachment) bool {
		return a.DeletionTimestamp != nil && now.Sub(a.DeletionTimestamp.Time) >= detachTimeout
	})
}
