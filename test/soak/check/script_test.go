package check_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/soak/check"
	"zonewise.dev/zonewise/test/soak/history"
)

const (
	lag                    = time.Second
	leader history.Replica = "leader"
)

// A script writes a history. Each of its steps takes a millisecond.
type script struct {
	history.History
	now      time.Time
	revision history.Revision
	vitals   history.Vitals
}

// newScript starts with a namespace, and a plain and a heavy class.
func newScript() *script {
	s := &script{now: time.Unix(1e9, 0)}
	s.put(fx.Namespace("default", nil), fx.Class(fx.DefaultClass),
		fx.Class("heavy").WithNodeResources("[{name: attachable-volumes-aws-ebs, quantity: 2}, {name: cpu, quantity: 5}]"))
	return s
}

func (s *script) tick() time.Time {
	s.now = s.now.Add(time.Millisecond)
	return s.now
}

func (s *script) write(object client.Object, deleted bool) {
	s.revision++
	if object.GetUID() == "" {
		object.SetUID(types.UID(fmt.Sprint(s.revision)))
		object.SetCreationTimestamp(metav1.NewTime(s.now))
	}
	s.Writes = append(s.Writes, history.Write{At: s.tick(), Revision: s.revision, Object: object.DeepCopyObject().(client.Object), Deleted: deleted})
}

func (s *script) put(fixtures ...fx.Fixture) {
	for _, fixture := range fixtures {
		for _, object := range fixture.Objects() {
			s.write(object, false)
		}
	}
}

func (s *script) delete(object client.Object) { s.write(object, true) }

// send delivers all writes so far to the leader.
func (s *script) send() {
	for _, resource := range []history.Resource{
		history.Pods, history.Nodes, history.Claims, history.Volumes, history.CSINodes, history.Attachments,
		history.StatefulSets, history.Deployments, history.NodeGroups, history.VolumeLimits,
	} {
		s.Deliveries = append(s.Deliveries, history.Delivery{At: s.tick(), Replica: leader, Resource: resource, Revision: s.revision})
	}
}

// sync also gives it time to take them in.
func (s *script) sync() {
	s.send()
	s.now = s.now.Add(2 * lag)
}

func (s *script) call(call history.Call, object client.Object) *history.Call {
	call.At, call.Replica, call.Status, call.Namespace, call.Name = s.tick(), leader, http.StatusOK, object.GetNamespace(), object.GetName()
	s.write(object, false)
	call.Done, call.UID, call.Revision = s.tick(), object.GetUID(), s.revision
	s.Calls = append(s.Calls, call)
	return &s.Calls[len(s.Calls)-1]
}

func (s *script) bind(pod *fx.PodBuilder, node string) *history.Call {
	return s.call(history.Call{Resource: history.Pods, Subresource: "binding", Node: node}, pod.OnNode(node).Pod)
}

func (s *script) selectNode(claim *fx.ClaimBuilder, node string) {
	s.call(history.Call{Resource: history.Claims, Node: node}, claim.WithSelectedNode(node).PersistentVolumeClaim)
}

// request has the leader write one more request for zone a into the group's status.
func (s *script) request(group *fx.GroupBuilder, alternatives ...string) string {
	id := fmt.Sprint("request-", s.revision)
	group.Status.Requests = append(group.Status.Requests, v1alpha1.Request{
		ID: id, Zone: "a", State: v1alpha1.RequestOpen, Namespace: "default", Alternatives: alternatives, Needs: []v1alpha1.Need{"need"},
	})
	s.call(history.Call{Resource: history.NodeGroups, Subresource: "status"}, group.NodeGroup)
	return id
}

// withDisk puts a pod and its disk in zone a.
func (s *script) withDisk(name string) *fx.PodBuilder {
	pod := fx.Pod(name, name)
	s.put(fx.Disk(name, "a"), pod)
	return pod
}

func group(name string) *fx.GroupBuilder {
	return fx.Group(name, "a", "b", "c").WithMethod(v1alpha1.MethodPinned).WithTimeout(time.Minute).
		With(func(spec *v1alpha1.NodeGroupSpec) { spec.ScaleUp.MaxNodesPerHour = new(int32(20)) })
}

func refused(pod *fx.PodBuilder, reason string) *fx.PodBuilder {
	pod.Status.Conditions = []v1.PodCondition{{Type: v1.PodScheduled, Status: v1.ConditionFalse, Reason: reason}}
	return pod
}

func placeholder(name, request string) *fx.PodBuilder {
	return refused(fx.Pod(name).InNamespace(v1alpha1.PlaceholderNamespace).ScheduledBy(v1alpha1.PlaceholderSchedulerName).
		WithLabels(fx.Labels{v1alpha1.LabelPlaceholder: request}), v1.PodReasonUnschedulable)
}

type cases map[string]struct {
	play func(*script)
	want []check.Rule
}

func (cs cases) run(t *testing.T, judge func(*check.Checker, history.Vitals) []check.Violation) {
	for name, tc := range cs {
		t.Run(name, func(t *testing.T) {
			s := newScript()
			tc.play(s)
			found := judge(check.New(&s.History, check.Config{Lag: lag, MaxRequests: 3, MaxRequestsPerNamespace: 2}), s.vitals)
			var got []check.Rule
			for _, violation := range found {
				got = append(got, violation.Rule)
			}
			if diff := cmp.Diff(tc.want, got); diff != "" {
				t.Errorf("broken rules (-want +got):\n%s%+v", diff, found)
			}
		})
	}
}

func always(c *check.Checker, _ history.Vitals) []check.Violation {
	found, _ := c.Always()
	return found
}
