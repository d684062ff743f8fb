package check

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	"zonewise.dev/zonewise/test/soak/history"
)

// An opening is a write of a group's status that holds a new request.
type opening struct {
	group    *life[*v1alpha1.NodeGroup]
	status   *v1alpha1.NodeGroup
	revision history.Revision
	at       time.Time
	request  v1alpha1.Request
	// hour counts the group's requests so far: those in its status, and those that bought a node and have left it.
	// One that another group has answered counts against that group, and an abandoned one against none.
	hour int
	// renewed is set if it is a request that the cloud refused, under a new token.
	renewed bool
}

func (c *Checker) openings() (all []opening) {
	for _, group := range c.groups.all {
		seen, bought := sets.New[string](), sets.New[string]()
		for i, version := range group.versions {
			hour := bought.Clone()
			for _, request := range version.Status.Requests {
				if request.NodeGroup != "" || request.State == v1alpha1.RequestAbandoned {
					continue
				}
				if hour.Insert(request.ID); request.Instance != "" || request.Node != "" {
					bought.Insert(request.ID)
				}
			}
			// Each request that has vanished can have been renewed once.
			var vanished []v1alpha1.Request
			if i > 0 {
				vanished = slices.DeleteFunc(outstanding(group.versions[i-1]), func(old v1alpha1.Request) bool { return requestIn(version, old.ID) != nil })
			}
			for _, request := range version.Status.Requests {
				if seen.Has(request.ID) {
					continue
				}
				seen.Insert(request.ID)
				old := slices.IndexFunc(vanished, func(old v1alpha1.Request) bool {
					return old.Zone == request.Zone && old.OrderedAt.Equal(&request.OrderedAt)
				})
				if old >= 0 {
					vanished = slices.Delete(vanished, old, old+1)
				}
				all = append(all, opening{group, version, group.revisions[i], group.times[i], request, len(hour), old >= 0})
			}
		}
	}
	return all
}

// checkRequests holds each new request against the caps, and against the pods that wait.
func (c *Checker) checkRequests() int {
	all := slices.DeleteFunc(c.openings(), func(o opening) bool { return o.renewed })
	for _, o := range all {
		why := c.againstSpec(o)
		// The writer is unknown only if the API server was killed before it could answer.
		if i := slices.IndexFunc(c.h.Calls, func(call history.Call) bool {
			return call.Resource == history.NodeGroups && call.Revision == o.revision
		}); why == "" && i >= 0 {
			v := c.viewOfWrite(i)
			why = cmp.Or(v.pastCaps(o), v.barredAlternative(o), v.surplus(o))
		}
		if why != "" {
			var groups []string
			for _, group := range c.groups.at(o.revision) {
				groups = append(groups, group.Name)
			}
			c.report(NoWaste, o.at, groups, "NodeGroup %s opened request %s for zone %s, although %s", o.status.Name, o.request.ID, o.request.Zone, why)
		}
	}
	return len(all)
}

// viewOfWrite dates a write from before its round, which writes each group at most once. A 429 is retried
// with the same content, and holds up the writes behind it.
func (c *Checker) viewOfWrite(index int) *view {
	call := &c.h.Calls[index]
	began, written := call.At, sets.New(call.Name)
	for _, earlier := range slices.Backward(c.h.Calls[:index]) {
		if earlier.Replica != call.Replica || earlier.Resource != history.NodeGroups {
			continue
		}
		if earlier.Status != http.StatusTooManyRequests && written.Has(earlier.Name) || earlier.At.Before(c.viewOf(call.Replica, began, began).from) {
			break
		}
		began = earlier.At
		written.Insert(earlier.Name)
	}
	return c.viewOf(call.Replica, began, call.At)
}

// againstSpec needs no view: the write was conditional, so its author had read this very spec.
func (c *Checker) againstSpec(o opening) string {
	spec := &o.status.Spec
	switch {
	case slices.Contains(spec.DisabledZones, o.request.Zone):
		return "that zone is disabled"
	case !c.permits(o.status, o.request.Namespace):
		return "its namespaceSelector does not select " + o.request.Namespace
	case o.hour > int(*spec.ScaleUp.MaxNodesPerHour):
		return fmt.Sprintf("that makes %d in the hour, and maxNodesPerHour is %d", o.hour, *spec.ScaleUp.MaxNodesPerHour)
	case slices.ContainsFunc(o.status.Status.Refusals, func(r v1alpha1.Refusal) bool {
		return r.Zone == o.request.Zone && r.Nodes >= mostRefusals && slices.Contains(o.request.Needs, r.Need)
	}):
		return "two nodes there have not helped with the same need"
	}
	return ""
}

// barredAlternative names a group that the request admits, and that the replica knew could not be asked. Otherwise it is "".
func (v *view) barredAlternative(o opening) string {
	for _, group := range v.groups.all {
		if name := group.first().Name; slices.Contains(o.request.Alternatives, name) && group.must(v.of(history.NodeGroups), func(g *v1alpha1.NodeGroup) bool {
			return slices.Contains(g.Spec.DisabledZones, o.request.Zone) || !v.permits(g, o.request.Namespace) ||
				g.Spec.MaxNodes != nil && v.members(g) >= int(*g.Spec.MaxNodes) || v.answeredBy(name) >= int(*g.Spec.ScaleUp.MaxNodesPerHour)
		}) {
			return fmt.Sprintf("it admits NodeGroup %s, whose spec or caps rule that out", name)
		}
	}
	return ""
}

// members counts the nodes that the view certainly has in the group.
func (v *view) members(group *v1alpha1.NodeGroup) (count int) {
	for _, node := range v.nodes.all {
		if node.must(v.of(history.Nodes), exists) && isMember(group, node.first()) {
			count++
		}
	}
	return count
}

// answeredBy counts the requests in other groups' statuses that the view certainly knows the named group to have answered.
func (v *view) answeredBy(name string) (count int) {
	for _, other := range v.groups.all {
		for _, request := range other.versions[len(other.versions)-1].Status.Requests {
			if other.must(v.of(history.NodeGroups), func(g *v1alpha1.NodeGroup) bool {
				r := requestIn(g, request.ID)
				return r != nil && r.NodeGroup == name
			}) {
				count++
			}
		}
	}
	return count
}

func (v *view) pastCaps(o opening) string {
	if hour, most := o.hour+v.answeredBy(o.status.Name), *o.status.Spec.ScaleUp.MaxNodesPerHour; hour > int(most) {
		return fmt.Sprintf("that makes %d in the hour with those that it answered for other groups, and maxNodesPerHour is %d", hour, most)
	}
	requests, members := outstanding(o.status), v.members(o.status)
	if most := o.status.Spec.MaxNodes; most != nil && members+len(requests) > int(*most) {
		return fmt.Sprintf("it has %d nodes and %d outstanding requests, and maxNodes is %d", members, len(requests), *most)
	}

	requests = append(requests, v.requestsBeside(o, exists)...)
	if len(requests) > v.config.MaxRequests {
		return fmt.Sprintf("that makes %d outstanding, and maxRequests is %d", len(requests), v.config.MaxRequests)
	}
	own := slices.DeleteFunc(requests, func(r v1alpha1.Request) bool { return r.Namespace != o.request.Namespace })
	if len(own) > v.config.MaxRequestsPerNamespace {
		return fmt.Sprintf("that makes %d outstanding for %s, and maxRequestsPerNamespace is %d", len(own), o.request.Namespace, v.config.MaxRequestsPerNamespace)
	}
	return ""
}

// requestsBeside returns the outstanding requests of those other groups that pass the test.
// Groups are written one by one, so another's request counts only if the writer knew it, and the next write keeps it.
func (v *view) requestsBeside(o opening, test func(*v1alpha1.NodeGroup) bool) (requests []v1alpha1.Request) {
	s := v.of(history.NodeGroups)
	for _, other := range v.groups.all {
		next, _ := slices.BinarySearch(other.revisions, o.revision)
		if other == o.group || next == 0 || next == len(other.versions) || !test(other.versions[next]) {
			continue
		}
		for _, request := range outstanding(other.versions[next]) {
			isOut := func(g *v1alpha1.NodeGroup) bool {
				r := requestIn(g, request.ID)
				return r != nil && r.Outstanding() && r.Namespace == request.Namespace
			}
			if isOut(other.versions[next-1]) && (other.must(s, isOut) || v.wrote(other.revisions[next-1])) {
				requests = append(requests, request)
			}
		}
	}
	return requests
}

// wrote reports whether the replica had been told that it made that write.
func (v *view) wrote(revision history.Revision) bool {
	return slices.ContainsFunc(v.h.Calls, func(call history.Call) bool {
		return call.Replica == v.replica && call.Revision == revision && call.Acknowledged() && call.Done.Before(v.to)
	})
}

// surplus says that more nodes are on their way to the zone than pods wait for one, or is "".
func (v *view) surplus(o opening) string {
	zone := o.request.Zone
	waiting := v.waitingFor(o.status, zone)
	// Another group's requests are for the same pods if no other pod waits for that group.
	others := v.requestsBeside(o, func(other *v1alpha1.NodeGroup) bool {
		theirs := v.waitingFor(other, zone)
		return len(theirs) > 0 && waiting.IsSuperset(theirs)
	})
	requests := slices.DeleteFunc(append(outstanding(o.status), others...), func(r v1alpha1.Request) bool { return r.Zone != zone })
	booting := 0
	for _, node := range v.nodes.all {
		n := node.first()
		young := n.CreationTimestamp.Add(o.status.Spec.ScaleUp.Timeout.Duration).After(o.at)
		s := v.of(history.Nodes)
		if v.tookDelivery(o, n) {
			s = span{max(s.from, node.revisions[0]), max(s.to, node.revisions[0])}
		}
		if young && isMember(o.status, n) && n.Labels[zoneKey] == zone && node.must(s, isBooting) {
			booting++
		}
	}
	if len(requests)+booting > len(waiting) {
		return fmt.Sprintf("that makes %d requests and %d booting nodes there, for at most %d waiting pods", len(requests), booting, len(waiting))
	}
	return ""
}

// tookDelivery reports whether the replica had itself written, by the opening, that the node answered a request. It had then seen the node.
func (v *view) tookDelivery(o opening, node *v1.Node) bool {
	i := slices.IndexFunc(o.group.versions, func(g *v1alpha1.NodeGroup) bool {
		return slices.ContainsFunc(g.Status.Requests, func(r v1alpha1.Request) bool { return r.NodeUID == node.UID })
	})
	return i >= 0 && o.group.revisions[i] <= o.revision && slices.ContainsFunc(v.h.Calls, func(call history.Call) bool {
		return call.Replica == v.replica && call.Resource == history.NodeGroups && call.Revision == o.group.revisions[i]
	})
}

func isBooting(node *v1.Node) bool {
	return len(node.Spec.Taints) == 1 && node.Spec.Taints[0].Key == v1.TaintNodeNotReady
}

// waitingFor names the pods that may have waited for a node of the group in the zone.
func (v *view) waitingFor(group *v1alpha1.NodeGroup, zone string) sets.Set[string] {
	names, s := sets.New[string](), v.of(history.Pods)
	for _, pod := range v.pods.all {
		if p := pod.first(); !isPlaceholder(p) && pod.may(s, isWaiting) && v.eligible(group, zone, p) && v.reaches(p, zone) {
			names.Insert(p.Namespace + "/" + p.Name)
		}
	}
	return names
}
