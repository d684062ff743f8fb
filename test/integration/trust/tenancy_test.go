package trust_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/rig"
)

var installed = rig.Scheduler{ServiceAccount: true}

func TestTenantStaysWithinCaps(t *testing.T) {
	for name, tc := range map[string]struct {
		maxNodes     *int32
		perHour      int32
		wantRequests int
		// wantOthers is how many requests another namespace still gets, when it asks for one.
		wantOthers int
	}{
		"maxNodes":                {maxNodes: new(int32(3)), perHour: 1000, wantRequests: 3},
		"maxNodesPerHour":         {perHour: 10, wantRequests: 9, wantOthers: 1},
		"maxRequestsPerNamespace": {perHour: 1000, wantRequests: 25, wantOthers: 1},
	} {
		t.Run(name, func(t *testing.T) {
			c := cluster.Case(t)
			tenant := newTenant(c)
			c.Create(sizedGroup("db").With(func(s *v1alpha1.NodeGroupSpec) { s.MaxNodes, s.ScaleUp.MaxNodesPerHour = tc.maxNodes, &tc.perHour }))
			c.Run(installed)
			for i := range tc.wantRequests + 5 {
				tenant.create(wholeNode(fmt.Sprintf("greedy-%02d", i), "a"))
			}
			c.Told(fmt.Sprintf("greedy-%02d", tc.wantRequests+4), string(v1alpha1.EventNodeNotOrdered), name)
			c.Requested(slices.Repeat([]string{"a"}, tc.wantRequests)...)
			if tc.wantOthers > 0 {
				c.Create(wholeNode("modest", "b"))
				c.Eventually(requests(c, map[string]int{tenantName: tc.wantRequests, metav1.NamespaceDefault: tc.wantOthers}))
			}
		})
	}
}

func onlyFor(team string) func(*v1alpha1.NodeGroupSpec) {
	return func(s *v1alpha1.NodeGroupSpec) {
		s.ScaleUp.NamespaceSelector = &v1alpha1.Selector{MatchLabels: map[string]v1alpha1.LabelValue{"team": v1alpha1.LabelValue(team)}}
	}
}

func TestTenantObeysNamespaceSelector(t *testing.T) {
	c := cluster.Case(t)
	tenant := newTenant(c)
	c.Create(namespace("data", fx.Labels{"team": "data"}), sizedGroup("db").With(onlyFor("data")))
	c.Run(installed)
	// The labels that would count on a namespace count for nothing on a pod.
	tenant.create(wholeNode("alone", "a").WithLabels(fx.Labels{"team": "data", v1alpha1.LabelAssist: "true"}), ordering("rider", "b"))
	c.Create(ordering("allowed", "b").InNamespace("data"))

	c.Told("alone", string(v1alpha1.EventNodeNotOrdered), "namespaceSelector")
	c.Told("rider", string(v1alpha1.EventNodeNotOrdered), "namespaceSelector")
	c.Requested("b")
	placeholders, err := cluster.Placeholders(t.Context())
	c.Must(err)
	if got := placeholders[0].Spec.Containers[0].Resources.Requests.Cpu().String(); got != "100m" {
		t.Errorf("the CPU of the other namespace's placeholder: want that of its own pod, 100m, got %s", got)
	}
}

func TestTenantForgesInVain(t *testing.T) {
	c := cluster.Case(t)
	tenant := newTenant(c)
	c.Create(sizedGroup("db"), fx.Node("a1", "a"), wholeNode("victim", "b"))
	c.Run(installed)
	c.Requested("b")
	placeholders, err := cluster.Placeholders(t.Context())
	c.Must(err)
	genuine := placeholders[0]

	forge := func(pod *fx.PodBuilder) *fx.PodBuilder {
		return pod.WithLabels(genuine.Labels).WithAnnotation(v1alpha1.AnnotationNeededZones, "c").WithAnnotation(v1alpha1.AnnotationNeededReason, "VolumeZone").
			With(func(p *v1.Pod) { p.OwnerReferences = genuine.OwnerReferences })
	}
	twin := &fx.PodBuilder{Pod: &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: genuine.Name, Labels: fx.Labels{}}, Spec: genuine.Spec}}
	tenant.create(
		forge(fx.Pod("fits")), forge(fx.Pod("too-large").WithRequest(v1.ResourceCPU, "64")), forge(inZone("elsewhere", "nowhere")),
		forge(twin), forge(fx.Pod("unserved").ScheduledBy("nobody")),
	)

	c.Bound("tenant/fits", "a1")
	c.Needs("tenant/fits")
	c.Needs("tenant/too-large")
	c.Needs("tenant/elsewhere", "nowhere")
	c.Stays(requests(c, map[string]int{metav1.NamespaceDefault: 1}))
	if now := rig.Get[v1.Pod](c, genuine.Namespace+"/"+genuine.Name); now.UID != genuine.UID {
		t.Errorf("the genuine placeholder was replaced")
	}

	// When the request ends, only the genuine placeholder goes.
	c.Delete(fx.Pod("victim"))
	c.Requested()
	if forged := rig.Get[v1.Pod](c, "tenant/"+genuine.Name); len(forged.Status.Conditions) > 0 {
		t.Errorf("the forged placeholder got the conditions %v, which an autoscaler would act on", forged.Status.Conditions)
	}
}

// Each of the tenant's pods waits in zone c past its group's timeout, for a cause of the tenant's own making.
func TestTenantCannotLoosenSpread(t *testing.T) {
	c := cluster.Case(t)
	tenant := newTenant(c)
	attempts := map[string]struct {
		method v1alpha1.Method
		pod    func(*fx.PodBuilder)
		group  func(*v1alpha1.NodeGroupSpec)
	}{
		"oversized": {method: v1alpha1.MethodPinned, pod: func(p *fx.PodBuilder) { p.WithRequest(v1.ResourceCPU, "64") }},
		"mistyped":  {method: v1alpha1.MethodPinned, pod: func(p *fx.PodBuilder) { p.Spec.NodeSelector[v1.LabelInstanceTypeStable] = "m9.none" }},
		"barred": {method: v1alpha1.MethodNone, group: func(s *v1alpha1.NodeGroupSpec) {
			s.ScaleUp.NamespaceSelector = &v1alpha1.Selector{MatchLabels: map[string]v1alpha1.LabelValue{v1.LabelMetadataName: metav1.NamespaceDefault}}
		}},
		"named": {method: v1alpha1.MethodKarpenter, pod: func(p *fx.PodBuilder) {
			p.WithNodeAffinity(v1.NodeSelectorTerm{MatchFields: []v1.NodeSelectorRequirement{{Key: metav1.ObjectNameField, Operator: v1.NodeSelectorOpNotIn, Values: []string{"x"}}}})
		}},
		"unspreadable": {method: v1alpha1.MethodKarpenter, pod: func(p *fx.PodBuilder) {
			constraint := fx.HardSpread("other")
			constraint.TopologyKey = "example.com/no-node-has-this"
			p.WithSpread(constraint)
		}},
	}
	pool := func(name string) fx.Labels { return fx.Labels{"pool": name} }
	for name, attempt := range attempts {
		group := fx.Group(name, "a", "b", "c").WithLabels(pool(name)).WithMethod(attempt.method).WithTimeout(time.Second)
		if attempt.group != nil {
			group.With(attempt.group)
		}
		c.Create(group, fx.Node(name+"-a", "a").WithLabels(pool(name)), fx.Node(name+"-b", "b").WithLabels(pool(name)))
		// It is as small as can be, and has the victim's labels.
		pod := inZone(name, "c").WithLabels(fx.App(name)).WithRequest(v1.ResourceCPU, "1m")
		if pod.Spec.NodeSelector["pool"] = name; attempt.pod != nil {
			attempt.pod(pod)
		}
		tenant.create(pod)
	}
	c.Run(installed)
	for name := range attempts {
		c.Reason("tenant/"+name, v1.PodReasonUnschedulable)
	}
	// This one's clock starts after all of theirs.
	c.Create(fx.Group("witness", "c").WithLabels(pool("witness")).WithTimeout(2*time.Second), fx.Pod("witness").WithNodeSelector(fx.Labels{"pool": "witness", fx.ZoneKey: "c"}))
	c.Told("witness", string(v1alpha1.EventZoneUnavailable))

	for name := range attempts {
		// The victim's own wait must not make the zone Unavailable.
		rig.Edit(c, name, func(g *v1alpha1.NodeGroup) { g.Spec.ScaleUp.Timeout.Duration = time.Hour })
		c.Eventually(rig.Equal("observedGeneration", int64(2), func() (int64, error) { return rig.Get[v1alpha1.NodeGroup](c, name).Status.ObservedGeneration, nil }))
		for i := range 3 {
			c.Create(fx.Pod(fmt.Sprintf("%s-%d", name, i)).WithNodeSelector(pool(name)).WithSpread(fx.HardSpread(name)))
		}
	}
	for name := range attempts {
		t.Run(name, func(t *testing.T) {
			sub := &rig.Case{TB: t, Cluster: cluster}
			pods := []string{name + "-0", name + "-1", name + "-2"}
			sub.Eventually(func() error {
				waiting := slices.DeleteFunc(slices.Clone(pods), func(pod string) bool { return rig.Get[v1.Pod](sub, pod).Spec.NodeName != "" })
				if len(waiting) == 0 {
					return rig.Final(fmt.Errorf("all three replicas run in two zones; the group's zones are %+v", rig.Get[v1alpha1.NodeGroup](sub, name).Status.Zones))
				}
				return rig.PodIs(sub, waiting[0], "needed zones", "c", func(p *v1.Pod) string { return p.Annotations[v1alpha1.AnnotationNeededZones] })()
			})
			sub.Placed(map[string]int{"a": 1, "b": 1, rig.Unbound: 1}, pods...)
		})
	}
}

func TestTenantDoesNotCountInAnothersSpread(t *testing.T) {
	c := cluster.Case(t)
	tenant := newTenant(c)
	c.Create(sizedGroup("db"), fx.Node("a1", "a"), fx.Node("b1", "b"), fx.Node("c1", "c"))
	c.Run(installed)
	// Were these counted, all three replicas would have to go to zone a.
	for i := range 6 {
		name, zone := fmt.Sprint("lookalike-", i), []string{"b", "c"}[i%2]
		tenant.create(inZone(name, zone).WithLabels(fx.App("db")))
		c.Bound("tenant/"+name, zone+"1")
	}
	pods := []string{"db-0", "db-1", "db-2"}
	for _, name := range pods {
		c.Create(fx.Pod(name).WithSpread(fx.HardSpread("db")))
	}
	c.Placed(map[string]int{"a": 1, "b": 1, "c": 1}, pods...)
}

// Of a group with no size and no member, one node is ordered for all the pods of a zone.
func TestTenantCannotSpoilASharedRequest(t *testing.T) {
	c := cluster.Case(t)
	tenant := newTenant(c)
	c.Create(fx.Group("db", "a"), ordering("victim", "a").WithRequest(v1.ResourceMemory, "1Gi"))
	tenant.create(ordering("spoiler", "a").WithRequest(v1.ResourceCPU, "1m").WithRequest(v1.ResourceMemory, "100Ti"))
	c.Run(installed)
	c.Reason("tenant/spoiler", v1alpha1.PodReasonWaitingForNode)
	c.Reason("victim", v1alpha1.PodReasonWaitingForNode)
	// That is the victim's 1Gi, and 1Mi for its disk.
	c.Eventually(rig.Equal("the placeholders' memory", []string{"1025Mi"}, func() (sizes []string, err error) {
		placeholders, err := cluster.Placeholders(t.Context())
		for _, pod := range placeholders {
			sizes = append(sizes, pod.Spec.Containers[0].Resources.Requests.Memory().String())
		}
		return sizes, err
	}))
}

func TestTenantLearnsNoNames(t *testing.T) {
	const secret = "secret"
	c := cluster.Case(t)
	tenant := newTenant(c)
	everywhere := func(p *v1.Pod) {
		p.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0].NamespaceSelector = &metav1.LabelSelector{}
	}
	c.Create(
		namespace(secret+"-team", nil), sizedGroup("db"), fx.Class(fx.DefaultClass), fx.Node("a1", "a").WithSlots(1),
		fx.Disk(secret+"-disk", "a").InNamespace(secret+"-team"), fx.Disk("own", "a").InNamespace(tenantName),
		// It fills the node's slot, and keeps pods of the app "shunned" out of its zone.
		fx.Pod(secret+"-db", secret+"-disk").InNamespace(secret+"-team").OnNode("a1").WithLabels(fx.App("db")).WithAntiAffinity("shunned", fx.ZoneKey).With(everywhere),
		ordering(secret+"-waiter", "b").InNamespace(secret+"-team"),
	)
	c.Run(installed)
	c.Requested("b")
	tenant.create(
		fx.Pod("limited", "own"), inZone("shunned", "a").WithLabels(fx.App("shunned")),
		inZone("shunning", "a").WithAntiAffinity("db", fx.ZoneKey).With(everywhere), ordering("sharing", "b"),
	)
	c.Told("limited", string(v1alpha1.EventVolumeLimit))
	c.Told("shunned", string(v1alpha1.EventNoNodeWouldHelp))
	c.Told("shunning", string(v1alpha1.EventNoNodeWouldHelp))
	c.Told("sharing", string(v1alpha1.EventWaitingForNode))

	// A NodeGroup's events are in the namespace "default", which many can read.
	for _, namespace := range []string{tenantName, metav1.NamespaceDefault} {
		var events v1.EventList
		var pods v1.PodList
		c.Must(cluster.Client.List(t.Context(), &events, client.InNamespace(namespace)))
		c.Must(cluster.Client.List(t.Context(), &pods, client.InNamespace(namespace)))
		for _, text := range []string{events.String(), pods.String()} {
			if i := strings.Index(text, secret); i >= 0 {
				t.Errorf("namespace %s shows another's name: ...%.300s", namespace, text[max(0, i-200):])
			}
		}
	}
}
