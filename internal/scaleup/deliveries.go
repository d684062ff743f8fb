package scaleup

import (
	"cmp"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"zonewise.dev/zonewise/internal/fit"
	"zonewise.dev/zonewise/internal/groups"
	"zonewise.dev/zonewise/internal/scaleup/book"
	"zonewise.dev/zonewise/internal/scaleup/plan"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// maxRefusalRecords bounds a group's status. Past it, the oldest records go.
const maxRefusalRecords = 1024

// delivery is a node that came for pods, some of which it has neither taken nor refused yet.
type delivery struct {
	group string
	book.Delivery
	// left is what Pods becomes once the round's status has been written.
	left []types.UID
}

// judgeDeliveries counts the nodes that refuse the pods they came for.
func (r *round) judgeDeliveries() {
	pods := make(map[types.UID]*plan.Pod, len(r.pods))
	for _, p := range r.pods {
		pods[p.UID] = p
	}
	r.deliveries = slices.DeleteFunc(r.deliveries, func(d *delivery) bool { return len(d.Pods) == 0 || r.books[d.group] == nil })
	r.judged = slices.Clone(r.deliveries)
	for name, b := range r.books {
		b.Status.Refusals = slices.DeleteFunc(b.Status.Refusals, func(refusal v1alpha1.Refusal) bool { return !r.unbound.Has(refusal.Pod) })
		for _, fresh := range b.Deliveries {
			r.judged = append(r.judged, &delivery{group: name, Delivery: fresh})
		}
	}
	for _, d := range r.judged {
		d.left = slices.DeleteFunc(slices.Clone(d.Pods), func(uid types.UID) bool {
			if pods[uid] == nil {
				return true
			}
			why, decided := r.refusal(pods[uid], d.Node)
			if why != "" {
				countRefusal(r.books[d.group].Status, uid, why)
			}
			return decided
		})
	}
}

// expect keeps what is left of the group's deliveries, once its status has been written.
func (r *round) expect(b *book.Book) {
	for _, d := range r.judged {
		if d.group != b.Group.Name {
			continue
		}
		if d.Pods = d.left; !slices.Contains(r.deliveries, d) {
			r.deliveries = append(r.deliveries, d)
		}
		if len(d.Pods) == 0 && d.Node != nil {
			r.guard.Hurry(d.Node.Name)
		}
	}
}

func countRefusal(status *v1alpha1.NodeGroupStatus, pod types.UID, why string) {
	i := slices.IndexFunc(status.Refusals, func(refusal v1alpha1.Refusal) bool { return refusal.Pod == pod })
	if i < 0 {
		status.Refusals = append(status.Refusals[max(0, len(status.Refusals)+1-maxRefusalRecords):], v1alpha1.Refusal{Pod: pod})
		i = len(status.Refusals) - 1
	}
	status.Refusals[i].Nodes++
	status.Refusals[i].Last = fmt.Sprintf("%.200s", why)
}

// refusal says why the node refuses the pod, or is "". It is not decided while the node may still take it.
// A node that other pods of ours have filled has refused nobody: it was as ordered, and one too few.
func (r *round) refusal(p *plan.Pod, delivered *v1.Node) (why string, decided bool) {
	if delivered == nil {
		return "the last one never joined the cluster", true
	}
	m := r.model
	node := m.Node(delivered.Name)
	switch {
	case node == nil || node.UID != delivered.UID:
		return "", true
	case node.Phase == groups.Unusable && node.Spec.Unschedulable && !node.Group.BootsCordoned():
		return fmt.Sprintf("node %s is cordoned; if nodes boot so, list %s in spec.startupTaints", node.Name, v1.TaintNodeUnschedulable), true
	case node.Phase == groups.Unusable:
		return "", true
	}
	check := func(n *fit.Node) string {
		if refusal := m.Carries(p.Pod, n); refusal.Refuses() {
			return fmt.Sprintf("on node %s, the pod %s", n.Name, refusal)
		}
		if !p.Reaches(m, n) {
			return fmt.Sprintf("node %s does not meet the node affinity of the pod's volumes", n.Name)
		}
		return ""
	}
	bare := m.Without(node, r.wasScheduled)
	if why := check(cmp.Or(m.Booted(bare), bare)); why != "" {
		return why, true
	}
	switch {
	case node.Phase == groups.Booting || check(bare) != "":
		r.dueAt(node.Group.BootDeadline(node.Node))
		return "", false
	case p.Refuses != nil && p.Refuses(node):
		return fmt.Sprintf("node %s refused it by a rule of stock Kubernetes; see its FailedScheduling event", node.Name), true
	default:
		return "", check(node) != ""
	}
}

func (r *round) wasScheduled(pod *v1.Pod) bool {
	return !fit.IsDaemon(pod) && (pod.Spec.NodeName == "" || slices.ContainsFunc(pod.Status.Conditions, func(c v1.PodCondition) bool { return c.Type == v1.PodScheduled }))
}
