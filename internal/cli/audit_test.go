package cli_test

import (
	"fmt"
	"regexp"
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
	fx "zonewise.dev/zonewise/test/fixture"
)

type auditCase struct {
	cluster fx.Objects
	args    []string
	// want has each finding's check and name. wantWords are in their messages and cures.
	want, wantWords []string
}

var losesData = regexp.MustCompile(`(?i)(delete|replace|recreate) (the |its |that |a )?(claim|pvc|volume|disk)`)

func runAudits(t *testing.T, cases map[string]auditCase) {
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			r := run(t, dump(tc.cluster...), append([]string{"audit", "-o", "json"}, tc.args...)...)
			var got []string
			var said strings.Builder
			for _, f := range decode[audit.Report](t, r).Findings {
				got = append(got, fmt.Sprintf("%s %s", f.Check, f.Object.Name))
				fmt.Fprintln(&said, f.Message, f.Cure, f.Command)
				if losesData.MatchString(f.Cure) {
					t.Errorf("only rebalance may advise this: %s", f.Cure)
				}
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
	twoDomains := fx.HardSpread("db")
	twoDomains.MinDomains = new(int32(2))
	shrunk := fx.StatefulSet(spreading(stock("db")), 1)
	filling := replicas(spreading(fx.Pod("db")), "a", "b", "a", "b")
	filling[0].(*appsv1.StatefulSet).Spec.Replicas = new(int32(6))
	runAudits(t, map[string]auditCase{
		"an empty cluster": {},
		"spread":           {cluster: fx.Objects{nodes("a", "b", "c"), replicas(spreading(stock("db")), "a", "b", "c")}},
		"one zone, by the constraint alone": {
			cluster: fx.Objects{nodes("a"), replicas(spreading(stock("db")), "a", "a", "a")},
			want:    []string{"DisksInOneZone db"}, wantWords: []string{"3 replicas are all in zone a", "asks to be spread", "give it to zonewise (set schedulerName: zonewise"},
		},
		"one zone, by anti-affinity alone": {
			cluster: fx.Objects{nodes("a"), asleep(stock("db").WithAntiAffinity("db", fx.ZoneKey), "a", "a")},
			want:    []string{"DisksInOneZone db"},
		},
		"one zone, by other zones' nodes": {
			cluster: fx.Objects{nodes("a", "b"), replicas(stock("db"), "a", "a")},
			want:    []string{"DisksInOneZone db"}, wantWords: []string{"also has b"},
		},
		"one zone, in a cluster of one zone": {
			cluster: fx.Objects{nodes("a"), replicas(stock("db"), "a", "a", "a")},
			want:    []string{"DisksInOneZone db"}, wantWords: []string{"stops them all", "pass --single-zone", "rebalance -n default statefulset/db -f -"},
		},
		"one zone, accepted": {
			cluster: fx.Objects{nodes("a"), replicas(stock("db"), "a", "a"), replicas(spreading(stock("kv")), "a", "a")}, args: []string{"--single-zone"},
		},
		"one zone, accepted, though a group has another": {
			cluster: fx.Objects{nodes("a"), fx.Group("all", "a", "b"), replicas(stock("db"), "a", "a")}, args: []string{"--single-zone"},
			want: []string{"DisksInOneZone db"}, wantWords: []string{"also has b"},
		},
		"a majority in one of three zones, with no constraint": {
			cluster: fx.Objects{nodes("a", "b", "c"), replicas(stock("db"), "a", "b", "a")},
			want:    []string{"MajorityInOneZone db"}, wantWords: []string{"2 of its 3", "could use a, b, c"},
		},
		"no majority, with no constraint": {cluster: fx.Objects{nodes("a", "b", "c"), replicas(stock("db"), "a", "b", "a", "c")}},
		"two zones, with no constraint":   {cluster: fx.Objects{nodes("a", "b"), replicas(stock("db"), "a", "b", "a")}},
		"one zone, by choice":             {cluster: fx.Objects{nodes("a", "b"), replicas(stock("db").WithNodeSelector(fx.Labels{fx.ZoneKey: "a"}), "a", "a")}},
		"one zone, by the class":          {cluster: fx.Objects{fx.Class("gp3").InZones("a"), nodes("a", "b"), replicas(stock("db"), "a", "a")}},
		"one zone, by a class that defeats the constraint": {
			cluster: fx.Objects{fx.Class("gp3").InZones("a"), nodes("a", "b"), replicas(spreading(stock("db")), "a", "a")},
			want:    []string{"DisksInOneZone db"}, wantWords: []string{"allowedTopologies"},
		},
		"one replica": {cluster: fx.Objects{nodes("a", "b"), replicas(spreading(stock("db")), "a")}},
		"disks that a scale-down left": {
			cluster: fx.Objects{nodes("a", "b"), shrunk, shrunk.ReplicaDisk(0, "a"), shrunk.ReplicaDisk(1, "a"), running(shrunk.Replica(0), "a1")},
		},
		"an operator's pods": {
			cluster: fx.Objects{
				nodes("a", "b"), fx.Disk("d0", "a"), fx.Disk("d1", "a"),
				running(stock("k0", "d0").With(ownedBy("StrimziPodSet", "kafka")), "a1"), running(stock("k1", "d1").With(ownedBy("StrimziPodSet", "kafka")), "a1"),
			},
			want: []string{"DisksInOneZone kafka"},
		},
		"an operator's absent replica": {
			cluster: fx.Objects{
				nodes("a", "b"), fx.Disk("d0", "a").WithLabels(fx.App("pg")), fx.Disk("d1", "a").WithLabels(fx.App("pg")),
				running(fx.Pod("pg-0", "d0").With(ownedBy("Cluster", "pg")).WithAnnotation(v1alpha1.AnnotationReplicaClaims, "app=pg"), "a1"),
			},
			want: []string{"DisksInOneZone pg"},
		},
		"pods that share one claim": {cluster: fx.Objects{
			nodes("a", "b"), fx.Disk("shared", "a"),
			running(stock("w0", "shared").With(ownedBy("Workers", "w")), "a1"), running(stock("w1", "shared").With(ownedBy("Workers", "w")), "a1"),
		}},
		"a zone is missed": {
			cluster: fx.Objects{nodes("a", "b", "c"), replicas(spreading(stock("db")), "a", "b", "a")},
			want:    []string{"DisksUneven db"}, wantWords: []string{"a=2, b=1, c=0"},
		},
		"a zone is missed that only a group shows": {
			cluster: fx.Objects{nodes("a", "b"), fx.Group("all", "a", "b", "c"), replicas(spreading(stock("db")), "a", "b", "a")},
			want:    []string{"DisksUneven db"},
		},
		"the remaining replicas can fill the missed zone": {cluster: fx.Objects{nodes("a", "b"), fx.Group("all", "a", "b", "c"), filling}},
		"a majority in one of two zones": {
			cluster: fx.Objects{nodes("a", "b"), replicas(spreading(stock("db")), "a", "b", "a")},
			want:    []string{"MajorityInOneZone db"}, wantWords: []string{"2 of its 3", "minDomains: 2"},
		},
		"two zones, by minDomains": {cluster: fx.Objects{nodes("a", "b"), replicas(stock("db").WithSpread(twoDomains), "a", "b", "a")}},
		"two zones, by a group":    {cluster: fx.Objects{nodes("a", "b"), fx.Group("all", "a", "b"), replicas(spreading(stock("db")), "a", "b", "a")}},
		"two zones, evenly":        {cluster: fx.Objects{nodes("a", "b"), replicas(spreading(stock("db")), "a", "b")}},
		"ignored":                  {cluster: fx.Objects{nodes("a", "b"), replicas(stock("db"), "a", "a")}, args: []string{"--ignore", "disksinonezone"}},
		"in another namespace": {
			cluster: fx.Objects{fx.Namespace("shop", nil), nodes("a", "b"), replicas(stock("db").InNamespace("shop"), "a", "a")}, args: []string{"-n", "default"},
		},
	})
}

func TestAuditAsksForANodeGroupOnlyIfOneIsLacking(t *testing.T) {
	for name, tc := range map[string]struct {
		group *fx.GroupBuilder
		want  bool
	}{
		"it lists all zones": {fx.Group("all", "a", "b", "c"), false},
		"it lacks a zone":    {fx.Group("all", "a", "b"), true},
		"it is not eligible": {fx.Group("all", "a", "b", "c").WithTaint("dedicated", "builds"), true},
	} {
		for _, pod := range []*fx.PodBuilder{fx.Pod("db"), stock("db")} {
			input := dump(nodes("a", "b", "c"), tc.group, replicas(pod, "a", "a", "a"))
			cure := decode[audit.Report](t, run(t, input, "audit", "-o", "json")).Findings[0].Cure
			expect(t, name+", and the cure is: "+cure, tc.want, strings.Contains(cure, "NodeGroup"))
		}
	}
}

func TestAuditReach(t *testing.T) {
	sleeper := &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "wiki"},
		Spec:       appsv1.DeploymentSpec{Replicas: new(int32(0)), Template: v1.PodTemplateSpec{Spec: stock("wiki", "pages").Spec}},
	}
	runAudits(t, map[string]auditCase{
		"asleep in a zone with a node": {cluster: fx.Objects{nodes("c"), asleep(stock("db"), "c")}},
		"asleep in a zone with a full node": {
			cluster: fx.Objects{nodes("c"), running(stock("hog").WithRequest(v1.ResourceCPU, "8"), "c1"), asleep(stock("db"), "c")},
		},
		"asleep in an empty zone": {
			cluster: fx.Objects{nodes("a"), asleep(stock("db"), "c")},
			want:    []string{"DiskWithoutNode db"}, wantWords: []string{"data-db-0 has its disk in zone c, which has no node."},
		},
		"asleep beside a tainted node": {
			cluster: fx.Objects{fx.Node("c1", "c").WithTaint("dedicated", "builds"), asleep(stock("db"), "c")},
			want:    []string{"DiskWithoutNode db"}, wantWords: []string{"no node that its pod could use"},
		},
		"asleep beside a lost node":      {cluster: fx.Objects{fx.Node("c1", "c").Unreachable(), asleep(stock("db"), "c")}, want: []string{"DiskWithoutNode db"}},
		"asleep where a group can serve": {cluster: fx.Objects{nodes("a"), fx.Group("all", "a", "c"), asleep(fx.Pod("db"), "c")}},
		"asleep where the group is not eligible": {
			cluster: fx.Objects{nodes("a"), fx.Group("builds", "c").WithTaint("dedicated", "builds"), asleep(fx.Pod("db"), "c")},
			want:    []string{"DiskWithoutNode db"},
		},
		"asleep where the group has failed": {
			cluster: fx.Objects{nodes("a"), failed(fx.Group("all", "a", "c"), "c"), asleep(fx.Pod("db"), "c")}, want: []string{"DiskWithoutNode db"},
		},
		"a Deployment asleep":      {cluster: fx.Objects{nodes("a"), fx.Disk("pages", "c"), fx.Raw{sleeper}}, want: []string{"DiskWithoutNode wiki"}},
		"a claim with no pod":      {cluster: fx.Objects{nodes("a"), fx.Disk("old", "c")}, want: []string{"DiskWithoutNode old"}, wantWords: []string{"No pod uses it now"}},
		"a regional disk":          {cluster: fx.Objects{nodes("a"), fx.Disk("both", "a", "c")}},
		"a disk that has no zone":  {cluster: fx.Objects{fx.Disk("nfs")}},
		"a driver's own zone key":  {cluster: fx.Objects{nodes("a"), fx.Disk("old").WithTerms(fx.In("topology.gke.io/zone", "c"))}, want: []string{"DiskWithoutNode old"}},
		"a zone key of one's own":  {cluster: fx.Objects{nodes("a"), fx.Disk("old").WithTerms(fx.In("hall", "c"))}, args: []string{"--zone-key=hall"}, want: []string{"DiskWithoutNode old"}},
		"a local disk on its node": {cluster: fx.Objects{nodes("a"), fx.Disk("local").WithTerms(fx.In(fx.HostKey, "a1"))}},
		"a local disk whose node is gone": {
			cluster: fx.Objects{nodes("a"), fx.Group("all", "a"), fx.Disk("local").WithTerms(fx.In(fx.HostKey, "a2"))},
			want:    []string{"DiskWithoutNode local"}, wantWords: []string{"node a2, which is gone"},
		},
	})
}

func TestAuditReachByWhoWouldOrder(t *testing.T) {
	by := func(method v1alpha1.Method) *fx.GroupBuilder { return fx.Group("all", "c").WithMethod(method) }
	labelled := func(key string) fx.Fixture { return fx.Namespace("default", fx.Labels{key: "true"}) }
	const schedule = "zonewise.dev/schedule"
	ours, theirs, found := asleep(fx.Pod("db"), "c"), asleep(stock("db"), "c"), []string{"DiskWithoutNode db"}
	reserved := by(v1alpha1.MethodPinned).With(func(s *v1alpha1.NodeGroupSpec) {
		must(0, yaml.Unmarshal([]byte("namespaceSelector: {matchLabels: {team: data}}"), &s.ScaleUp))
	})
	runAudits(t, map[string]auditCase{
		"another scheduler":     {cluster: fx.Objects{by(v1alpha1.MethodWalk), theirs}, want: found, wantWords: []string{"schedulerName: zonewise"}},
		"Karpenter":             {cluster: fx.Objects{by(v1alpha1.MethodKarpenter), theirs}},
		"assisted":              {cluster: fx.Objects{labelled(v1alpha1.LabelAssist), by(v1alpha1.MethodWalk), theirs}},
		"assisted, but Pinned":  {cluster: fx.Objects{labelled(v1alpha1.LabelAssist), by(v1alpha1.MethodPinned), theirs}, want: found, wantWords: []string{"Walk and AWSLaunch"}},
		"opted in":              {cluster: fx.Objects{labelled(schedule), by(v1alpha1.MethodPinned), theirs}},
		"opted out":             {cluster: fx.Objects{labelled(schedule), by(v1alpha1.MethodPinned), asleep(stock("db").WithLabels(fx.Labels{schedule: "false"}), "c")}, want: found},
		"None":                  {cluster: fx.Objects{by(v1alpha1.MethodNone), ours}, want: found, wantWords: []string{"method None"}},
		"None, beside another":  {cluster: fx.Objects{by(v1alpha1.MethodNone), fx.Group("more", "c"), ours}},
		"for other namespaces":  {cluster: fx.Objects{reserved, ours}, want: found, wantWords: []string{"namespaceSelector"}},
		"no workload":           {cluster: fx.Objects{by(v1alpha1.MethodPinned), fx.Disk("db", "c")}},
		"no workload, and None": {cluster: fx.Objects{by(v1alpha1.MethodNone), fx.Disk("db", "c")}, want: found},
	})
}

func TestAuditLostNodes(t *testing.T) {
	db := fx.StatefulSet(stock("db"), 1)
	marooned := append(fx.Raw{db.StatefulSet, running(db.Replica(0), "c1").With(terminating(time.Hour)).Pod}, db.ReplicaDisk(0, "c").Objects()...)
	both := []string{"PodStuck db-0", "DiskWithoutNode db"}
	runAudits(t, map[string]auditCase{
		"the zone is unreachable":   {cluster: fx.Objects{nodes("a"), lost("c1", "c", time.Hour), marooned}, want: both},
		"the zone is gone":          {cluster: fx.Objects{nodes("a"), marooned}, want: both},
		"the zone has another node": {cluster: fx.Objects{lost("c1", "c", time.Hour), fx.Node("c2", "c"), marooned}, want: both[:1]},
	})
}

func TestAuditPods(t *testing.T) {
	booting := fx.Node("c1", "c").Booting()
	booting.CreationTimestamp = ago(time.Minute)
	broken := fx.Group("all", "b", "c").WithMethod(v1alpha1.MethodWalk)
	broken.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, Message: "no credentials"}}
	stuck, stranded := []string{"PodStuck db"}, []string{"PodStuck db", "DiskWithoutNode db"}
	inC := fx.Disk("data", "c")
	runAudits(t, map[string]auditCase{
		"its zone is empty": {cluster: fx.Objects{nodes("a"), inC, stock("db", "data")}, want: stranded, wantWords: []string{"claim data has its disk in zone c", "no node there"}},
		"no node at all":    {cluster: fx.Objects{inC, stock("db", "data")}, want: stranded},
		"its zone is full": {
			cluster: fx.Objects{nodes("a", "c"), running(stock("hog").WithRequest(v1.ResourceCPU, "8"), "c1"), inC, stock("db", "data")},
			want:    stuck, wantWords: []string{"needs more cpu", "or make room"},
		},
		"its zone has no slot": {
			cluster: fx.Objects{fx.Node("a1", "a").WithSlots(1), tenants(v1.DefaultSchedulerName, 1, plainDisk), plainDisk("data"), stock("db", "data")},
			want:    []string{"PodStuck db", "NodeNearLimit a1"}, wantWords: []string{"needs 1 slot, the node has 0"},
		},
		"two disks in two zones": {
			cluster: fx.Objects{nodes("a", "c"), inC, plainDisk("log"), stock("db", "data", "log")}, want: stuck, wantWords: []string{"zone c, but claim log", "snapshot"},
		},
		"stock's spread keeps it from its disk": {
			cluster: fx.Objects{nodes("a", "c"), inC, running(stock("peer").WithLabels(fx.App("db")), "c1"), spreading(stock("db", "data"))},
			want:    stuck, wantWords: []string{"maxSkew 1", "whose spread lets a pod return"},
		},
		"no such claim":    {cluster: fx.Objects{nodes("a"), stock("db", "typo")}, want: stuck, wantWords: []string{"Claim typo does not exist.", "Create it"}},
		"too large":        {cluster: fx.Objects{nodes("a"), stock("db").WithRequest(v1.ResourceMemory, "1Ti")}, want: stuck, wantWords: []string{"more memory"}},
		"nobody serves it": {cluster: fx.Objects{nodes("a"), fx.Pod("db").ScheduledBy("zonwise")}, want: stuck, wantWords: []string{`"zonwise" is running`}},
		"refused for a reason of the scheduler's own": {
			cluster: fx.Objects{nodes("a"), refused(stock("db"), v1.PodReasonUnschedulable, "cannot allocate all claims")}, want: stuck, wantWords: []string{"cannot allocate all claims"},
		},
		"just made":            {cluster: fx.Objects{nodes("a"), stock("db").With(young)}},
		"younger than asked":   {cluster: fx.Objects{stock("db").With(young)}, args: []string{"--older-than=10m"}},
		"gated":                {cluster: fx.Objects{stock("db").With(func(p *v1.Pod) { p.Spec.SchedulingGates = []v1.PodSchedulingGate{{Name: "queue"}} })}},
		"a placeholder":        {cluster: fx.Objects{stock("p").InNamespace(v1alpha1.PlaceholderNamespace).WithLabels(fx.Labels{v1alpha1.LabelPlaceholder: "x"})}},
		"its node boots":       {cluster: fx.Objects{booting, inC, stock("db", "data")}},
		"its node is on order": {cluster: fx.Objects{inC, ordered(fx.Group("all", "b", "c").WithMethod(v1alpha1.MethodWalk), "c"), fx.Pod("db", "data")}},
		"assisted, and on order": {cluster: fx.Objects{
			fx.Namespace("default", fx.Labels{v1alpha1.LabelAssist: "true"}), inC, ordered(fx.Group("all", "c").WithMethod(v1alpha1.MethodWalk), "c"), stock("db", "data"),
		}},
		"a group could serve it under zonewise": {cluster: fx.Objects{inC, fx.Group("all", "c"), stock("db", "data")}, want: stranded, wantWords: []string{"NodeGroup all could deliver"}},
		"nothing is on order":                   {cluster: fx.Objects{inC, fx.Group("all", "b", "c").WithMethod(v1alpha1.MethodWalk), fx.Pod("db", "data")}, want: stuck, wantWords: []string{"has no request"}},
		"the group cannot ask":                  {cluster: fx.Objects{inC, broken, fx.Pod("db", "data")}, want: stranded, wantWords: []string{"no credentials"}},
		"the group is full": {
			cluster: fx.Objects{inC, fx.Group("all", "c").With(func(s *v1alpha1.NodeGroupSpec) { s.MaxNodes = new(int32(0)) }), fx.Pod("db", "data")},
			want:    stranded, wantWords: []string{"maxNodes of 0"},
		},
		"the method is None": {
			cluster: fx.Objects{inC, fx.Group("all", "c").WithMethod(v1alpha1.MethodNone), fx.Pod("db", "data")}, want: stranded, wantWords: []string{"your own automation"},
		},
		"just left to Cluster Autoscaler": {cluster: fx.Objects{inC, fx.Group("all", "c"), fx.Pod("db", "data").With(young)}},
		"just left to Karpenter":          {cluster: fx.Objects{inC, fx.Group("all", "c").WithMethod(v1alpha1.MethodKarpenter), fx.Pod("db", "data").With(young)}},
		"long left to Karpenter": {
			cluster: fx.Objects{inC, fx.Group("all", "c").WithMethod(v1alpha1.MethodKarpenter), fx.Pod("db", "data")}, want: stuck, wantWords: []string{"sees the need itself"},
		},
		"its zone has failed": {
			cluster: fx.Objects{inC, failed(ordered(fx.Group("all", "c"), "c"), "c"), fx.Pod("db", "data")}, want: stranded, wantWords: []string{"zone c is Unavailable"},
		},
		"bound by hand to the wrong zone": {cluster: fx.Objects{nodes("a"), inC, stock("db", "data").OnNode("a1")}, want: stuck, wantWords: []string{"cannot reach"}},
		"bound to a node that is gone":    {cluster: fx.Objects{nodes("a"), stock("db").OnNode("a2")}, want: stuck, wantWords: []string{"a2, which does not exist"}},
		"bound, and its claim is gone":    {cluster: fx.Objects{nodes("a"), inC, stock("db", "typo").OnNode("a1")}, want: []string{"PodStuck db", "DiskWithoutNode data"}},
		"bound and starting":              {cluster: fx.Objects{nodes("c"), inC, stock("db", "data").OnNode("c1")}},
	})
}

func TestAuditLimits(t *testing.T) {
	const gce, ours, theirs = "pd.csi.storage.gke.io", v1alpha1.SchedulerName, v1.DefaultSchedulerName
	small := fx.Node("a1", "a").WithDriver(gce, 15).WithLabels(fx.Labels{v1.LabelInstanceTypeStable: "e2-medium"})
	large := func(name string) *fx.ClaimBuilder { return plainDisk(name).WithDriver(gce).WithSize("2Ti") }
	eight := fx.Node("a1", "a").WithSlots(8)
	attached := fx.Attachment("data", "a1")
	attached.Status.Attached = true
	limits := file(t, "{apiVersion: zonewise.dev/v1alpha1, kind: VolumeLimit, metadata: {name: ours}, spec: {driver: ebs.csi.aws.com, maxVolumes: 2}}")
	runAudits(t, map[string]auditCase{
		"room to spare":         {cluster: fx.Objects{eight, tenants(theirs, 6, plainDisk)}},
		"near":                  {cluster: fx.Objects{eight, tenants(theirs, 7, plainDisk)}, want: []string{"NodeNearLimit a1"}, wantWords: []string{"7 of 8 slots"}},
		"near, by a lower mark": {cluster: fx.Objects{eight, tenants(theirs, 4, plainDisk)}, args: []string{"--near-percent=50"}, want: []string{"NodeNearLimit a1"}},
		"filled by zonewise":    {cluster: fx.Objects{eight, tenants(ours, 8, plainDisk)}},
		"past, by disks that take two slots": {
			cluster: fx.Objects{eight, wideClass(), tenants(theirs, 4, wideDisk), wideDisk("data"), stock("db", "data").OnNode("a1"), stock("diskless").OnNode("a1")},
			want:    []string{"PodStuck db", "NodePastLimit a1"}, wantWords: []string{"10 of 8 slots"},
		},
		"past, but this pod has its disk": {
			cluster: fx.Objects{eight, tenants(theirs, 8, plainDisk), plainDisk("data"), attached, stock("db", "data").OnNode("a1")}, want: []string{"NodePastLimit a1"},
		},
		"past, by the memory that volumes take": {
			cluster: fx.Objects{nodes("a"), fx.Class("wide").WithNodeResources("[{name: memory, quantity: 20Gi}]"), tenants(theirs, 2, wideDisk)},
			want:    []string{"NodePastLimit a1"}, wantWords: []string{"40Gi of memory"},
		},
		"past the cluster's limit": {
			cluster: fx.Objects{nodes("a"), fx.Limit("machine").WithMaxBytes("15Gi"), tenants(theirs, 2, plainDisk)}, want: []string{"NodePastLimit a1"}, wantWords: []string{"20Gi of 15Gi"},
		},
		"past a preset": {cluster: fx.Objects{small, tenants(ours, 2, large)}, want: []string{"NodePastLimit a1"}, wantWords: []string{"lacks VolumeLimit gce-shared-core"}},
		"the cluster overrides a preset": {
			cluster: fx.Objects{small, tenants(ours, 2, large), fx.Limit("gce-shared-core").WithMaxBytes("9Ti").With(func(s *v1alpha1.VolumeLimitSpec) { s.Driver = gce })},
		},
		"past a limit from a file": {
			cluster: fx.Objects{nodes("a"), tenants(theirs, 3, plainDisk)}, args: []string{"--limits", limits}, want: []string{"NodePastLimit a1"}, wantWords: []string{"3 of 2 slots in use, by VolumeLimit ours"},
		},
	})
}
