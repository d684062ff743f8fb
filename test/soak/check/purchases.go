package check

import (
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	"zonewise.dev/zonewise/test/soak/history"
)

// checkPlaceholders requires that each placeholder follows its request, and that autoscalers never see two of one request.
func (c *Checker) checkPlaceholders() {
	opened := map[string]history.Revision{}
	for _, o := range c.openings() {
		opened[o.request.ID] = o.revision
	}
	shown := map[string][]*life[*v1.Pod]{}
	for _, pod := range c.pods.all {
		p := pod.first()
		if !isPlaceholder(p) {
			continue
		}
		id := p.Labels[v1alpha1.LabelPlaceholder]
		if at, ok := opened[id]; !ok || at > pod.revisions[0] {
			c.report(NoWaste, pod.times[0], []string{p.Name}, "placeholder %s was made before any NodeGroup's status held its request %q", p.Name, id)
		}
		for _, twin := range shown[id] {
			if max(shownAt(pod), shownAt(twin)) < min(pod.ended, twin.ended) {
				c.report(NoWaste, pod.endedAt, []string{p.Name, twin.first().Name}, "autoscalers saw two placeholders of request %s, %s and %s", id, twin.first().Name, p.Name)
			}
		}
		shown[id] = append(shown[id], pod)
	}
}

// declines counts the placeholders to which the autoscaler said no.
func (c *Checker) declines() (count int) {
	for _, pod := range c.pods.all {
		if isPlaceholder(pod.first()) && c.wasTold(pod.first(), v1alpha1.EventNotTriggerScaleUp) {
			count++
		}
	}
	return count
}

// shownAt returns when a placeholder got the condition that autoscalers act on.
func shownAt(pod *life[*v1.Pod]) history.Revision {
	if i := slices.IndexFunc(pod.versions, func(p *v1.Pod) bool { return reasonOf(p) == v1.PodReasonUnschedulable }); i >= 0 {
		return pod.revisions[i]
	}
	return never
}

// checkLaunches requires that a zone never has more instances than requests, however often a call is repeated.
func (c *Checker) checkLaunches() {
	openings := c.openings()
	for i, launch := range c.h.Launches {
		launched := slices.DeleteFunc(slices.Clone(c.h.Launches[:i+1]), func(l history.Launch) bool {
			return l.AutoScalingGroup != launch.AutoScalingGroup || l.Zone != launch.Zone
		})
		// The record of a write may come a moment after the launch that it allowed.
		requests := slices.DeleteFunc(slices.Clone(openings), func(o opening) bool {
			return o.renewed || o.status.Spec.ScaleUp.AutoScalingGroup != launch.AutoScalingGroup || o.request.Zone != launch.Zone || o.at.After(launch.At.Add(c.config.Lag))
		})
		if len(launched) > len(requests) {
			c.report(NoWaste, launch.At, []string{launch.AutoScalingGroup}, "instance %s is number %d of %s in zone %s, for %d requests",
				launch.ID, len(launched), launch.AutoScalingGroup, launch.Zone, len(requests))
		}
	}
}

// checkLoops requires that a node which the autoscaler removes from a cluster at rest is not ordered again.
// Where it held several pods, once is allowed: the scheduler may pack them less well than the autoscaler foresaw.
func (c *Checker) checkLoops() {
	removals := slices.DeleteFunc(slices.Clone(c.h.Notes), func(n history.Note) bool { return n.Kind != history.ScaleDown })
	reordered := map[string]int{}
	for _, removal := range removals {
		node, until := c.nodes.get("", removal.Text).first(), c.nextNote(removal.At)
		zone := node.Labels[zoneKey]
		var evicted []string
		for _, pod := range c.pods.all {
			if p := pod.versions[len(pod.versions)-1]; p.Spec.NodeName == node.Name && pod.endedAt.After(removal.At) {
				evicted = append(evicted, p.Name)
			}
		}
		i := slices.IndexFunc(c.openings(), func(o opening) bool {
			return o.at.After(removal.At) && (until.IsZero() || o.at.Before(until)) && o.request.Zone == zone && isMember(o.status, node)
		})
		if i < 0 || len(evicted) == 0 {
			continue
		}
		o := c.openings()[i]
		if reordered[o.status.Name+"/"+zone]++; len(evicted) == 1 || reordered[o.status.Name+"/"+zone] > 1 {
			c.report(NoWaste, o.at, append(evicted, node.Name, o.status.Name), "the autoscaler removed %s with %s, and NodeGroup %s ordered a node in %s again",
				node.Name, strings.Join(evicted, " and "), o.status.Name, zone)
		}
	}
}

// nextNote returns when the soak next did something, or zero.
func (c *Checker) nextNote(after time.Time) time.Time {
	if i := slices.IndexFunc(c.h.Notes, func(n history.Note) bool { return n.At.After(after) }); i >= 0 {
		return c.h.Notes[i].At
	}
	return time.Time{}
}
