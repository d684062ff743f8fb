package cli_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"zonewise.dev/zonewise/internal/cli"
	"zonewise.dev/zonewise/internal/cli/audit"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	"zonewise.dev/zonewise/test/rig"
)

type auditCase struct {
	cluster fixtures
	args    []string
	// want has each finding's check and name. wantWords are in their messages and cures.
	want, wantWords []string
}

func runAudits(t *testing.T, cases map[string]auditCase) {
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			r := run(t, dump(tc.cluster...), append([]string{"audit", "-o", "json"}, tc.args...)...)
			var got []string
			var said strings.Builder
			for _, f := range decode[audit.Report](t, r).Findings {
				got = append(got, fmt.Sprintf("%s %s", f.Check, f.Object.Name))
				fmt.Fprintln(&said, f.Message, f.Cure)
				if f.Cure == "" {
					t.Errorf("no cure for %+v", f)
				}
			}
			expect(t, "findings "+said.String(), tc.want, got)
			expect(t, "status", min(len(tc.want), cli.ExitFindings), r.Status)
			expectWords(t, said.String(), tc.wantWords...)
		})
	}
}

func ownedBy(kind, name string) func(*v1.Pod) {
	return func(pod *v1.Pod) {
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "example.com/v1", Kind: kind, Name: name, Controller: new(true)}}
	}
}

func TestAuditPlacement(t *testing.T) {
	twoDomains := rig.HardSpread("db")
	twoDomains.MinDomains = new(int32(2))
	shrunk := rig.StatefulSet(spreading(stock("db")), 1)
	filling := replicas(spreading(rig.Pod("db")), "a", "b", "a", "b")
	filling[0].(*appsv1.StatefulSet).Spec.Replicas = new(int32(6))
	runAudits(t, map[string]auditCase{
		"an empty cluster": {},
		"spread":           {cluster: fixtures{nodes("a", "b", "c"), replicas(spreading(stock("db")), "a", "b", "c")}},
		"one zone, by the constraint alone": {
			cluster: fixtures{nodes("a"), replicas(spreading(stock("db")), "a", "a", "a")},
			want:    []string{"DisksInOneZone db"}, wantWords: []string{"3 replicas are all in zone a", "asks to be spread", "Give it to zonewise (set schedulerName: zonewise"},
		},
		"one zone, by anti-affinity alone": {
			cluster: fixtures{nodes("a"), asleep(stock("db").WithAntiAffinity("db", rig.ZoneKey), "a", "a")},
			want:    []string{"DisksInOneZone db"},
		},
		"one zone, by other zones' nodes": {
			cluster: fixtures{nodes("a", "b"), replicas(stock("db"), "a", "a")},
			want:    []string{"DisksInOneZone db"}, wantWords: []string{"also has b"},
		},
		"one zone, in a cluster of one zone": {cluster: fixtures{nodes("a"), replicas(stock("db"), "a", "a")}},
		"one zone, by choice":                {cluster: fixtures{nodes("a", "b"), replicas(stock("db").WithNodeSelector(rig.Labels{rig.ZoneKey: "a"}), "a", "a")}},
		"one zone, by the class":             {cluster: fixtures{rig.Class("gp3").InZones("a"), nodes("a", "b"), replicas(stock("db"), "a", "a")}},
		"one zone, by a class that defeats the constraint": {
			cluster: fixtures{rig.Class("gp3").InZones("a"), nodes("a", "b"), replicas(spreading(stock("db")), "a", "a")},
			want:    []string{"DisksInOneZone db"}, wantWords: []string{"allowedTopologies"},
		},
		"one replica": {cluster: fixtures{nodes("a", "b"), replicas(spreading(stock("db")), "a")}},
		"disks that a scale-down left": {
			cluster: fixtures{nodes("a", "b"), shrunk, shrunk.ReplicaDisk(0, "a"), shrunk.ReplicaDisk(1, "a"), running(shrunk.Replica(0), "a1")},
		},
		"an operator's pods": {
			cluster: fixtures{
				nodes("a", "b"), rig.Disk("d0", "a"), rig.Disk("d1", "a"),
				running(stock("k0", "d0").With(ownedBy("StrimziPodSet", "kafka")), "a1"), running(stock("k1", "d1").With(ownedBy("StrimziPodSet", "kafka")), "a1"),
			},
			want: []string{"DisksInOneZone kafka"},
		},
		"an operator's absent replica": {
			cluster: fixtures{
				nodes("a", "b"), rig.Disk("d0", "a").WithLabels(rig.App("pg")), rig.Disk("d1", "a").WithLabels(rig.App("pg")),
				running(rig.Pod("pg-0", "d0").With(ownedBy("Cluster", "pg")).WithAnnotation(v1alpha1.AnnotationReplicaClaims, "app=pg"), "a1"),
			},
			want: []string{"DisksInOneZone pg"},
		},
		"pods that share one claim": {cluster: fixtures{
			nodes("a", "b"), rig.Disk("shared", "a"),
			running(stock("w0", "shared").With(ownedBy("Workers", "w")), "a1"), running(stock("w1", "shared").With(ownedBy("Workers", "w")), "a1"),
		}},
		"a zone is missed": {
			cluster: fixtures{nodes("a", "b", "c"), replicas(spreading(stock("db")), "a", "b", "a")},
			want:    []string{"DisksUneven db"}, wantWords: []string{"a=2, b=1, c=0"},
		},
		"a zone is missed that only a group shows": {
			cluster: fixtures{nodes("a", "b"), rig.Group("all", "a", "b", "c"), replicas(spreading(stock("db")), "a", "b", "a")},
			want:    []string{"DisksUneven db"},
		},
		"the remaining replicas can fill the missed zone": {cluster: fixtures{nodes("a", "b"), rig.Group("all", "a", "b", "c"), filling}},
		"a majority in one of two zones": {
			cluster: fixtures{nodes("a", "b"), replicas(spreading(stock("db")), "a", "b", "a")},
			want:    []string{"MajorityInOneZone db"}, wantWords: []string{"2 of its 3", "minDomains: 2"},
		},
		"two zones, by minDomains": {cluster: fixtures{nodes("a", "b"), replicas(stock("db").WithSpread(twoDomains), "a", "b", "a")}},
		"two zones, by a group":    {cluster: fixtures{nodes("a", "b"), rig.Group("all", "a", "b"), replicas(spreading(stock("db")), "a", "b", "a")}},
		"two zones, evenly":        {cluster: fixtures{nodes("a", "b"), replicas(spreading(stock("db")), "a", "b")}},
		"ignored":                  {cluster: fixtures{nodes("a", "b"), replicas(stock("db"), "a", "a")}, args: []string{"--ignore", "disksinonezone"}},
		"in another namespace": {
			cluster: fixtures{rig.Namespace("shop", nil), nodes("a", "b"), replicas(stock("db").InNamespace("shop"), "a", "a")}, args: []string{"-n", "default"},
		},
	})
}

func TestAuditReach(t *testing.T) {
	sleeper := &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "wiki"},
		Spec:       appsv1.DeploymentSpec{Replicas: new(int32(0)), Template: v1.PodTemplateSpec{Spec: stock("wiki", "pages").Spec}},
	}
	runAudits(t, map[string]auditCase{
		"asleep in a zone with a node": {cluster: fixtures{nodes("c"), asleep(stock("db"), "c")}},
		"asleep in a zone with a full node": {
			cluster: fixtures{nodes("c"), running(stock("hog").WithRequest(v1.ResourceCPU, "8"), "c1"), asleep(stock("db"), "c")},
		},
		"asleep in an empty zone": {
			cluster: fixtures{nodes("a"), asleep(stock("db"), "c")},
			want:    []string{"DiskWithoutNode db"}, wantWords: []string{"data-db-0 has its disk in zone c, which has no node."},
		},
		"asleep beside a tainted node": {
			cluster: fixtures{rig.Node("c1", "c").WithTaint("dedicated", "builds"), asleep(stock("db"), "c")},
			want:    []string{"DiskWithoutNode db"}, wantWords: []string{"no node that its pod could use"},
		},
		"asleep beside a lost node":      {cluster: fixtures{rig.Node("c1", "c").Unreachable(), asleep(stock("db"), "c")}, want: []string{"DiskWithoutNode db"}},
		"asleep where a group can serve": {cluster: fixtures{nodes("a"), rig.Group("all", "a", "c"), asleep(rig.Pod("db"), "c")}},
		"asleep where the group is not eligible": {
			cluster: fixtures{nodes("a"), rig.Group("builds", "c").WithTaint("dedicated", "builds"), asleep(rig.Pod("db"), "c")},
			want:    []string{"DiskWithoutNode db"},
		},
		"asleep where the group has failed": {
			cluster: fixtures{nodes("a"), failed(rig.Group("all", "a", "c"), "c"), asleep(rig.Pod("db"), "c")}, want: []string{"DiskWithoutNode db"},
		},
		"a Deployment asleep":      {cluster: fixtures{nodes("a"), rig.Disk("pages", "c"), rig.Raw{sleeper}}, want: []string{"DiskWithoutNode wiki"}},
		"a claim with no pod":      {cluster: fixtures{nodes("a"), rig.Disk("old", "c")}, want: []string{"DiskWithoutNode old"}, wantWords: []string{"delete the claim"}},
		"a regional disk":          {cluster: fixtures{nodes("a"), rig.Disk("both", "a", "c")}},
		"a disk that has no zone":  {cluster: fixtures{rig.Disk("nfs")}},
		"a driver's own zone key":  {cluster: fixtures{nodes("a"), rig.Disk("old").WithTerms(rig.Term("topology.gke.io/zone", "c"))}, want: []string{"DiskWithoutNode old"}},
		"a zone key of one's own":  {cluster: fixtures{nodes("a"), rig.Disk("old").WithTerms(rig.Term("hall", "c"))}, args: []string{"--zone-key=hall"}, want: []string{"DiskWithoutNode old"}},
		"a local disk on its node": {cluster: fixtures{nodes("a"), rig.Disk("local").WithTerms(rig.Term(rig.HostKey, "a1"))}},
		"a local disk whose node is gone": {
			cluster: fixtures{nodes("a"), rig.Group("all", "a"), rig.Disk("local").WithTerms(rig.Term(rig.HostKey, "a2"))},
			want:    []string{"DiskWithoutNode local"}, wantWords: []string{"node a2, which is gone"},
		},
	})
}

func TestAuditReachByWhoWouldOrder(t *testing.T) {
	by := func(method v1alpha1.Method) *rig.GroupBuilder { return rig.Group("all", "c").WithMethod(method) }
	labelled := func(key string) rig.Fixture { return rig.Namespace("default", rig.Labels{key: "true"}) }
	const schedule = "zonewise.dev/schedule"
	ours, theirs, found := asleep(rig.Pod("db"), "c"), asleep(stock("db"), "c"), []string{"DiskWithoutNode db"}
	reserved := by(v1alpha1.MethodPinned).With(func(s *v1alpha1.NodeGroupSpec) {
		must(0, yaml.Unmarshal([]byte("namespaceSelector: {matchLabels: {team: data}}"), &s.ScaleUp))
	})
	runAudits(t, map[string]auditCase{
		"another scheduler":     {cluster: fixtures{by(v1alpha1.MethodWalk), theirs}, want: found, wantWords: []string{"schedulerName: zonewise"}},
		"Karpenter":             {cluster: fixtures{by(v1alpha1.MethodKarpenter), theirs}},
		"assisted":              {cluster: fixtures{labelled(v1alpha1.LabelAssist), by(v1alpha1.MethodWalk), theirs}},
		"assisted, but Pinned":  {cluster: fixtures{labelled(v1alpha1.LabelAssist), by(v1alpha1.MethodPinned), theirs}, want: found, wantWords: []string{"Walk and AWSLaunch"}},
		"opted in":              {cluster: fixtures{labelled(schedule), by(v1alpha1.MethodPinned), theirs}},
		"opted out":             {cluster: fixtures{labelled(schedule), by(v1alpha1.MethodPinned), asleep(stock("db").WithLabels(rig.Labels{schedule: "false"}), "c")}, want: found},
		"None":                  {cluster: fixtures{by(v1alpha1.MethodNone), ours}, want: found, wantWords: []string{"method None"}},
		"None, beside another":  {cluster: fixtures{by(v1alpha1.MethodNone), rig.Group("more", "c"), ours}},
		"for other namespaces":  {cluster: fixtures{reserved, ours}, want: found, wantWords: []string{"namespaceSelector"}},
		"no workload":           {cluster: fixtures{by(v1alpha1.MethodPinned), rig.Disk("db", "c")}},
		"no workload, and None": {cluster: fixtures{by(v1alpha1.MethodNone), rig.Disk("db", "c")}, want: found},
	})
}

func TestAuditLostNodes(t *testing.T) {
	db := rig.StatefulSet(stock("db"), 1)
	marooned := append(rig.Raw{db.StatefulSet, running(db.Replica(0), "c1").With(terminating(time.Hour)).Pod}, db.ReplicaDisk(0, "c").Objects()...)
	both := []string{"PodStuck db-0", "DiskWithoutNode db"}
	runAudits(t, map[string]auditCase{
		"the zone is unreachable":   {cluster: fixtures{nodes("a"), lost("c1", "c", time.Hour), marooned}, want: both},
		"the zone is gone":          {cluster: fixtures{nodes("a"), marooned}, want: both},
		"the zone has another node": {cluster: fixtures{lost("c1", "c", time.Hour), rig.Node("c2", "c"), marooned}, want: both[:1]},
	})
}

func TestAuditPods(t *testing.T) {
	booting := rig.Node("c1", "c").Booting()
	booting.CreationTimestamp = ago(time.Minute)
	broken := rig.Group("all", "b", "c").WithMethod(v1alpha1.MethodWalk)
	broken.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, Message: "no credentials"}}
	stuck, stranded := []string{"PodStuck db"}, []string{"PodStuck db", "DiskWithoutNode db"}
	inC := rig.Disk("data", "c")
	runAudits(t, map[string]auditCase{
		"its zone is empty": {cluster: fixtures{nodes("a"), inC, stock("db", "data")}, want: stranded, wantWords: []string{"claim data has its disk in zone c", "no node there"}},
		"no node at all":    {cluster: fixtures{inC, stock("db", "data")}, want: stranded},
		"its zone is full": {
			cluster: fixtures{nodes("a", "c"), running(stock("hog").WithRequest(v1.ResourceCPU, "8"), "c1"), inC, stock("db", "data")},
			want:    stuck, wantWords: []string{"needs more cpu", "or make room"},
		},
		"its zone has no slot": {
			cluster: fixtures{rig.Node("a1", "a").WithSlots(1), tenants(v1.DefaultSchedulerName, 1, plainDisk), plainDisk("data"), stock("db", "data")},
			want:    []string{"PodStuck db", "NodeNearLimit a1"}, wantWords: []string{"needs 1 slot, the node has 0"},
		},
		"two disks in two zones": {
			cluster: fixtures{nodes("a", "c"), inC, plainDisk("log"), stock("db", "data", "log")}, want: stuck, wantWords: []string{"zone c, but claim log", "snapshot"},
		},
		"stock's spread keeps it from its disk": {
			cluster: fixtures{nodes("a", "c"), inC, running(stock("peer").WithLabels(rig.App("db")), "c1"), spreading(stock("db", "data"))},
			want:    stuck, wantWords: []string{"maxSkew 1", "whose spread lets a pod return"},
		},
		"no such claim":    {cluster: fixtures{nodes("a"), stock("db", "typo")}, want: stuck, wantWords: []string{"Claim typo does not exist.", "Create it"}},
		"too large":        {cluster: fixtures{nodes("a"), stock("db").WithRequest(v1.ResourceMemory, "1Ti")}, want: stuck, wantWords: []string{"more memory"}},
		"nobody serves it": {cluster: fixtures{nodes("a"), rig.Pod("db").ScheduledBy("zonwise")}, want: stuck, wantWords: []string{`"zonwise" is running`}},
		"refused for a reason of the scheduler's own": {
			cluster: fixtures{nodes("a"), refused(stock("db"), v1.PodReasonUnschedulable, "cannot allocate all claims")}, want: stuck, wantWords: []string{"cannot allocate all claims"},
		},
		"just made":            {cluster: fixtures{nodes("a"), stock("db").With(young)}},
		"younger than asked":   {cluster: fixtures{stock("db").With(young)}, args: []string{"--older-than=10m"}},
		"gated":                {cluster: fixtures{stock("db").With(func(p *v1.Pod) { p.Spec.SchedulingGates = []v1.PodSchedulingGate{{Name: "queue"}} })}},
		"a placeholder":        {cluster: fixtures{stock("p").InNamespace(v1alpha1.PlaceholderNamespace).WithLabels(rig.Labels{v1alpha1.LabelPlaceholder: "x"})}},
		"its node boots":       {cluster: fixtures{booting, inC, stock("db", "data")}},
		"its node is on order": {cluster: fixtures{inC, ordered(rig.Group("all", "b", "c").WithMethod(v1alpha1.MethodWalk), "c"), rig.Pod("db", "data")}},
		"assisted, and on order": {cluster: fixtures{
			rig.Namespace("default", rig.Labels{v1alpha1.LabelAssist: "true"}), inC, ordered(rig.Group("all", "c").WithMethod(v1alpha1.MethodWalk), "c"), stock("db", "data"),
		}},
		"a group could serve it under zonewise": {cluster: fixtures{inC, rig.Group("all", "c"), stock("db", "data")}, want: stranded, wantWords: []string{"NodeGroup all could deliver"}},
		"nothing is on order":                   {cluster: fixtures{inC, rig.Group("all", "b", "c").WithMethod(v1alpha1.MethodWalk), rig.Pod("db", "data")}, want: stuck, wantWords: []string{"has no request"}},
		"the group cannot ask":                  {cluster: fixtures{inC, broken, rig.Pod("db", "data")}, want: stranded, wantWords: []string{"no credentials"}},
		"the group is full": {
			cluster: fixtures{inC, rig.Group("all", "c").With(func(s *v1alpha1.NodeGroupSpec) { s.MaxNodes = new(int32(0)) }), rig.Pod("db", "data")},
			want:    stranded, wantWords: []string{"maxNodes of 0"},
		},
		"the method is None": {
			cluster: fixtures{inC, rig.Group("all", "c").WithMethod(v1alpha1.MethodNone), rig.Pod("db", "data")}, want: stranded, wantWords: []string{"your own automation"},
		},
		"just left to Cluster Autoscaler": {cluster: fixtures{inC, rig.Group("all", "c"), rig.Pod("db", "data").With(young)}},
		"just left to Karpenter":          {cluster: fixtures{inC, rig.Group("all", "c").WithMethod(v1alpha1.MethodKarpenter), rig.Pod("db", "data").With(young)}},
		"long left to Karpenter": {
			cluster: fixtures{inC, rig.Group("all", "c").WithMethod(v1alpha1.MethodKarpenter), rig.Pod("db", "data")}, want: stuck, wantWords: []string{"sees the need itself"},
		},
		"its zone has failed": {
			cluster: fixtures{inC, failed(ordered(rig.Group("all", "c"), "c"), "c"), rig.Pod("db", "data")}, want: stranded, wantWords: []string{"zone c is Unavailable"},
		},
		"bound by hand to the wrong zone": {cluster: fixtures{nodes("a"), inC, stock("db", "data").OnNode("a1")}, want: stuck, wantWords: []string{"cannot reach"}},
		"bound to a node that is gone":    {cluster: fixtures{nodes("a"), stock("db").OnNode("a2")}, want: stuck, wantWords: []string{"a2, which does not exist"}},
		"bound, and its claim is gone":    {cluster: fixtures{nodes("a"), inC, stock("db", "typo").OnNode("a1")}, want: []string{"PodStuck db", "DiskWithoutNode data"}},
		"bound and starting":              {cluster: fixtures{nodes("c"), inC, stock("db", "data").OnNode("c1")}},
	})
}

func TestAuditLimits(t *testing.T) {
	const gce, ours, theirs = "pd.csi.storage.gke.io", v1alpha1.SchedulerName, v1.DefaultSchedulerName
	small := rig.Node("a1", "a").WithDriver(gce, 15).WithLabels(rig.Labels{v1.LabelInstanceTypeStable: "e2-medium"})
	large := func(name string) *rig.ClaimBuilder { return plainDisk(name).WithDriver(gce).WithSize("2Ti") }
	eight := rig.Node("a1", "a").WithSlots(8)
	attached := rig.Attachment("data", "a1")
	attached.Status.Attached = true
	limits := file(t, "{apiVersion: zonewise.dev/v1alpha1, kind: VolumeLimit, metadata: {name: ours}, spec: {driver: ebs.csi.aws.com, maxVolumes: 2}}")
	runAudits(t, map[string]auditCase{
		"room to spare":         {cluster: fixtures{eight, tenants(theirs, 6, plainDisk)}},
		"near":                  {cluster: fixtures{eight, tenants(theirs, 7, plainDisk)}, want: []string{"NodeNearLimit a1"}, wantWords: []string{"7 of 8 slots"}},
		"near, by a lower mark": {cluster: fixtures{eight, tenants(theirs, 4, plainDisk)}, args: []string{"--near-percent=50"}, want: []string{"NodeNearLimit a1"}},
		"filled by zonewise":    {cluster: fixtures{eight, tenants(ours, 8, plainDisk)}},
		"past, by disks that take two slots": {
			cluster: fixtures{eight, wideClass(), tenants(theirs, 4, wideDisk), wideDisk("data"), stock("db", "data").OnNode("a1"), stock("diskless").OnNode("a1")},
			want:    []string{"PodStuck db", "NodePastLimit a1"}, wantWords: []string{"10 of 8 slots"},
		},
		"past, but this pod has its disk": {
			cluster: fixtures{eight, tenants(theirs, 8, plainDisk), plainDisk("data"), attached, stock("db", "data").OnNode("a1")}, want: []string{"NodePastLimit a1"},
		},
		"past, by the memory that volumes take": {
			cluster: fixtures{nodes("a"), rig.Class("wide").WithNodeResources("[{name: memory, quantity: 20Gi}]"), tenants(theirs, 2, wideDisk)},
			want:    []string{"NodePastLimit a1"}, wantWords: []string{"40Gi of memory"},
		},
		"past the cluster's limit": {
			cluster: fixtures{nodes("a"), rig.Limit("machine").WithMaxBytes("15Gi"), tenants(theirs, 2, plainDisk)}, want: []string{"NodePastLimit a1"}, wantWords: []string{"20Gi of 15Gi"},
		},
		"past a preset": {cluster: fixtures{small, tenants(ours, 2, large)}, want: []string{"NodePastLimit a1"}, wantWords: []string{"lacks VolumeLimit gce-shared-core"}},
		"the cluster overrides a preset": {
			cluster: fixtures{small, tenants(ours, 2, large), rig.Limit("gce-shared-core").WithMaxBytes("9Ti").With(func(s *v1alpha1.VolumeLimitSpec) { s.Driver = gce })},
		},
		"past a limit from a file": {
			cluster: fixtures{nodes("a"), tenants(theirs, 3, plainDisk)}, args: []string{"--limits", limits}, want: []string{"NodePastLimit a1"}, wantWords: []string{"3 of 2 slots in use, by VolumeLimit ours"},
		},
	})
}
