package check

import (
	"net/http"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"zonewise.dev/zonewise/test/soak/history"
)

// A choice is one replica's attempts to put one pod on one node.
type choice struct {
	replica history.Replica
	pod     *life[*v1.Pod]
	node    string
	// began is the time of the first request that names the node.
	began time.Time
	// bound is the binding that took effect, or nil.
	bound *history.Call
	// zoned is the request that settled the pod's zone: the one that selected the node for
	// its new disk, or the binding of a pod with none. It is nil if a disk had settled that before.
	zoned *history.Call
	// retried is set if the replica may have let go of the node between its first request and its last.
	retried bool
	// selections counts its writes of claims.
	selections int
}

func (c *Checker) findChoices() {
	type key struct {
		replica history.Replica
		pod     *life[*v1.Pod]
		node    string
	}
	users := map[string][]*life[*v1.Pod]{}
	for _, pod := range c.pods.all {
		p := pod.first()
		users[string(history.Pods)+p.Namespace+"/"+p.Name] = append(users[string(history.Pods)+p.Namespace+"/"+p.Name], pod)
		for _, claim := range claimsOf(p) {
			users[string(history.Claims)+p.Namespace+"/"+claim] = append(users[string(history.Claims)+p.Namespace+"/"+claim], pod)
		}
	}
	c.choices = nil
	byKey := map[key]*choice{}
	for i := range c.h.Calls {
		call := &c.h.Calls[i]
		if call.Node == "" {
			continue
		}
		pods := c.podsBehind(call, users[string(call.Resource)+call.Namespace+"/"+call.Name])
		for _, pod := range pods {
			k := key{call.Replica, pod, call.Node}
			if byKey[k] == nil {
				byKey[k] = &choice{replica: k.replica, pod: pod, node: k.node, began: call.At}
				c.choices = append(c.choices, byKey[k])
			}
			byKey[k].retried = byKey[k].retried || len(pods) > 1
			c.addCall(byKey[k], call)
		}
	}
}

// podsBehind returns those of a name's or a claim's pods for which the call may have been made.
func (c *Checker) podsBehind(call *history.Call, pods []*life[*v1.Pod]) []*life[*v1.Pod] {
	if pod := c.pods.byUID[call.UID]; pod != nil {
		return []*life[*v1.Pod]{pod}
	}
	s := c.viewOf(call.Replica, call.At, call.At).of(history.Pods)
	return slices.DeleteFunc(slices.Clone(pods), func(pod *life[*v1.Pod]) bool { return !pod.may(s, isWaiting) })
}

func (c *Checker) addCall(ch *choice, call *history.Call) {
	ch.retried = ch.retried || !call.Acknowledged() && call.Status != http.StatusTooManyRequests
	diskless := len(claimsOf(ch.pod.first())) == 0
	switch {
	case !call.Applied():
	case call.Subresource == "binding":
		if ch.bound = call; diskless {
			ch.zoned = call
		}
	case call.Resource == history.Claims:
		ch.selections++
		ch.retried = ch.retried || ch.selections > len(claimsOf(ch.pod.first()))
		if c.placesClaim(call) {
			ch.zoned = call
		}
	}
}

// placesClaim reports whether the call gave a claim a node when it had none. The write is conditional, so the version before
// it is the one that the replica saw. A write that changes nothing is answered with the revision of an earlier one.
func (c *Checker) placesClaim(call *history.Call) bool {
	claim := c.claims.byUID[call.UID]
	if claim == nil {
		return false
	}
	version := slices.Index(claim.revisions, call.Revision)
	first := slices.IndexFunc(c.h.Calls, func(other history.Call) bool { return other.Revision == call.Revision })
	return version > 0 && isUnplaced(claim.versions[version-1]) && claim.times[version].After(call.At) && &c.h.Calls[first] == call
}

func isUnplaced(claim *v1.PersistentVolumeClaim) bool {
	return claim.Spec.VolumeName == "" && claim.Annotations[selectedNode] == ""
}

// known reports whether the replica had been told, by that time, that the binding took effect.
// After a lost reply it forgets the pod until its watch shows it.
func (ch *choice) known(by time.Time) bool {
	return ch.bound != nil && ch.bound.Acknowledged() && ch.bound.Done.Before(by)
}

// checkChoices holds rule 1.
//
// Requests need not come in the order of the choices. But of the pods that a view counts
// on a node or in a zone, one was chosen last, and it was chosen with all the others in sight.
func (c *Checker) checkChoices() (bindings, spreads int) {
	for _, ch := range c.choices {
		pod := ch.pod.first()
		subjects := []string{pod.Name, ch.node}
		if ch.bound != nil {
			bindings++
			if why := c.viewOf(ch.replica, ch.began, ch.bound.At).overcommit(ch.pod, ch.node); why != "" {
				c.report(NoOvercommit, ch.bound.Done, subjects, "%s bound %s/%s to %s, although %s", ch.replica, pod.Namespace, pod.Name, ch.node, why)
			}
		}
		if ch.zoned != nil && hardSpreadOf(pod) != nil {
			spreads++
			spread, zone := c.viewOf(ch.replica, ch.began, ch.zoned.At).spreadOf(pod), c.zoneOfNode(ch.node)
			if !spread.allows(zone) {
				c.report(NoOvercommit, ch.zoned.Done, append(subjects, spread.peers...),
					"%s sent %s/%s to zone %s, although %s", ch.replica, pod.Namespace, pod.Name, zone, spread)
			}
		}
	}
	return bindings, spreads
}
