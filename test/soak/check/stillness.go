package check

import (
	"fmt"
	"slices"
	"sort"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	"zonewise.dev/zonewise/test/soak/history"
)

// StillFor returns for how long nothing has happened that could start a pod's clock, and no running replica's watch has been behind.
func (c *Checker) StillFor(now time.Time) time.Duration {
	var since time.Time
	running, last := c.running(), map[types.UID]string{}
	for i := range c.h.Writes {
		w := &c.h.Writes[i]
		state, matters := essence(w)
		if !matters {
			continue
		}
		before, known := last[w.Object.GetUID()]
		last[w.Object.GetUID()] = state
		changed := w.Deleted || !known || state != before
		if seen := c.seenAt(running, w, now); seen.After(since) && (changed || seen.Sub(w.At) > c.config.Lag) {
			since = seen
		}
	}
	return now.Sub(since)
}

// essence leaves out of an object what zonewise may write again and again while it gets nowhere.
func essence(w *history.Write) (state string, matters bool) {
	switch o := w.Object.(type) {
	case *v1.Event:
		return "", false
	case *v1.Pod:
		// Each zone that a pod comes to need has a clock of its own.
		return fmt.Sprint(o.Spec.NodeName, staying(o), o.Annotations[v1alpha1.AnnotationNeededZones]), !isPlaceholder(o)
	case *v1.Node:
		return fmt.Sprint(isUsable(o)), true
	case *v1alpha1.NodeGroup:
		return fmt.Sprint(o.Generation), true
	}
	return fmt.Sprint(w.Revision), true
}

// seenAt returns when the last of the replicas that watch the resource was sent the write, or now if one has not been.
func (c *Checker) seenAt(replicas []history.Replica, w *history.Write, now time.Time) time.Time {
	seen := w.At
	for _, replica := range replicas {
		all := c.deliveries[stream{replica, w.Resource}]
		switch i := sort.Search(len(all), func(i int) bool { return all[i].Revision >= w.Revision }); {
		case len(all) == 0:
		case i == len(all):
			return now
		case all[i].At.After(seen):
			seen = all[i].At
		}
	}
	return seen
}

// running returns the replicas that have not died.
func (c *Checker) running() (replicas []history.Replica) {
	for s := range c.deliveries {
		if s.resource == history.Pods && !slices.ContainsFunc(c.h.Spells, func(spell history.Spell) bool { return spell.Replica == s.replica && spell.To.IsZero() }) {
			replicas = append(replicas, s.replica)
		}
	}
	return replicas
}
