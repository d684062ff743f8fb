package scheduling_test

import (
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/rig"
)

const configHeader = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"

// allPlugins is the `plugins` of a profile like the default one.
const allPlugins = `{
      multiPoint: {
        enabled: [{name: VolumeTopology}, {name: ZoneSpread}, {name: AttachLimit}, {name: ZoneDemand}],
        disabled: [{name: PodTopologySpread}, {name: NodeVolumeLimits}]},
      postFilter: {enabled: [{name: AttachLimit}, {name: ZoneDemand}]}}`

func withArgs(plugin, args string) string {
	return configHeader + "profiles: [{schedulerName: zonewise, plugins: " + allPlugins + ", pluginConfig: [{name: " + plugin + ", args: " + args + "}]}]"
}

func by(scheduler string) func(*fx.PodBuilder) {
	return func(p *fx.PodBuilder) { p.ScheduledBy(scheduler) }
}

func TestTwoProfilesBesideStock(t *testing.T) {
	c := alone(t)
	config, err := os.ReadFile(cluster.Path("manifests/examples/scheduler-config.yaml"))
	c.Must(err)
	c.Create(sized("all", "a", "b").WithLabels(pool("main")), node("a1").WithLabels(pool("main")), node("a2").WithLabels(pool("main")),
		fx.Pod("filler").WithRequest(v1.ResourceCPU, "4").WithRequest(v1.ResourceMemory, "16Gi").OnNode("a2"), localStorage(), withPool("x1", "10Gi"))
	c.Run(rig.Scheduler{Stock: true})
	c.Run(rig.Scheduler{ServiceAccount: true, Config: string(config)})

	c.Create(mounting(fx.Disk("spread-out", "a")), mounting(fx.Disk("packed", "a"), by("zonewise-packed")),
		mounting(fx.CostlyDisk("stock-waits", "b"), by(v1.DefaultSchedulerName)), mounting(fx.CostlyDisk("nobodys", "b"), by("nobody")))
	c.Bound("spread-out", "a1")
	c.Bound("packed", "a2")
	c.Stays(all(c.reasonIs("stock-waits", unschedulable), c.demandIs("stock-waits", "", ""), c.reasonIs("nobodys", ""), c.everOrdered(0)))

	// The profiles share one controller and one ledger.
	c.Create(mounting(fx.CostlyDisk("one", "b")), mounting(fx.CostlyDisk("two", "b"), by("zonewise-packed")),
		mounting(localClaim("three", "6Gi")), mounting(localClaim("four", "6Gi"), by("zonewise-packed"), selecting(inZone("x"))))
	c.Eventually(all(c.reasonIs("one", waitingForNode), c.reasonIs("two", waitingForNode), c.asked("b"), c.spreadIs(perZone{"x": 1, unbound: 1}, "three", "four")))
	c.Create(node("b1").WithLabels(pool("main")))
	c.Eventually(c.spreadIs(perZone{"b": 3, "not tried": 1}, "one", "two", "stock-waits", "nobodys"))
}

func TestPluginsOneByOne(t *testing.T) {
	c := alone(t)
	c.Create(manual("all", "a", "b"), node("a1"), fx.Limit("bytes").WithMaxBytes("1Ti"))
	c.Run(rig.Scheduler{ServiceAccount: true, Config: configHeader + `
profiles:
  - schedulerName: topology
    plugins: {multiPoint: {enabled: [{name: VolumeTopology}]}}
  - schedulerName: spread
    plugins: {multiPoint: {enabled: [{name: ZoneSpread}], disabled: [{name: PodTopologySpread}]}}
  - schedulerName: limit
    plugins: {multiPoint: {enabled: [{name: AttachLimit}], disabled: [{name: NodeVolumeLimits}]}, postFilter: {enabled: [{name: AttachLimit}]}}
  - schedulerName: demand
    plugins: {multiPoint: {enabled: [{name: VolumeTopology}, {name: ZoneDemand}]}, postFilter: {enabled: [{name: ZoneDemand}]}}
    pluginConfig: [{name: VolumeTopology, args: {zoneKeys: [example.com/hall]}}]
  - schedulerName: none`})
	c.Eventually(c.zoneIs("all", "a", zoneUp))

	var checks []rig.Condition
	for _, profile := range []string{"topology", "spread", "limit", "demand", "none"} {
		wantIf := func(plugin string, held, bound perZone) perZone {
			if profile == plugin {
				return held
			}
			return bound
		}
		c.Create(mounting(fx.Disk(profile+"-vast", "a").WithSize("2Ti"), by(profile)),
			mounting(fx.Disk(profile+"-away").WithTerms(fx.In("example.com/hall", "b")), by(profile)))
		demand := c.demandIs(profile+"-away", "", "")
		if profile == "demand" {
			demand = c.demandIs(profile+"-away", "b", forVolume)
		}
		checks = append(checks, demand, c.reasonIs(profile+"-away", unschedulable),
			c.spreadIs(wantIf("spread", perZone{"a": 1, unbound: 1}, perZone{"a": 2}), c.members(profile, 2, by(profile))...),
			c.spreadIs(wantIf("limit", perZone{unbound: 1}, perZone{"a": 1}), profile+"-vast"))
	}
	c.Stays(all(checks...))
}

func TestZoneDemandArgs(t *testing.T) {
	c := alone(t)
	c.Create(sized("all", "a", "b", "c"), tenant("one"), tenant("two"), fx.PriorityClass("low", -1))
	c.Run(rig.Scheduler{ServiceAccount: true, Config: withArgs("ZoneDemand", "{maxRequests: 3, maxRequestsPerNamespace: 2, priorityCutoff: 0, placeholderImage: example.com/pause}")})
	c.Create(wholeNode("one", "low", "c").WithPriority("low"))
	c.several("one", 3, func(name string) fx.Fixture { return wholeNode("one", name, "a") })
	c.Told("one-2", "maxRequestsPerNamespace")
	c.several("two", 2, func(name string) fx.Fixture { return wholeNode("two", name, "b") })
	c.Told("two-1", "cap of 3")
	c.Eventually(all(c.asked("a", "a", "b"), c.everOrdered(3)))
	same(c, "image", "example.com/pause", c.placeholders()[0].Spec.Containers[0].Image)
}

func (c *scene) leader(lease string) (holder string) {
	c.Helper()
	c.Eventually(func() error {
		var l coordinationv1.Lease
		err := cluster.Client.Get(c.Context(), rig.Key(lease), &l)
		if err == nil {
			holder = *l.Spec.HolderIdentity
		}
		return err
	})
	return holder
}

func TestAStandbyWritesNothingUntilItTakesOver(t *testing.T) {
	c := alone(t)
	const lease = v1alpha1.SystemNamespace + "/" + v1alpha1.SchedulerName
	quick := []string{"--leader-elect-lease-duration=6s", "--leader-elect-renew-deadline=5s", "--leader-elect-retry-period=500ms"}
	c.Create(fx.Group("all", "a", "b").With(keep("a")), localStorage(), withPool("a1", "10Gi"))
	first := c.Run(rig.Scheduler{ServiceAccount: true, LeaderElect: true, Serve: true, Args: quick})
	holder := c.leader(lease)

	// With a file that names no lease, the second must wait for the same one.
	var writes atomic.Int32
	second := c.Run(rig.Scheduler{LeaderElect: true, Serve: true, Args: quick, Config: withArgs("ZoneDemand", "{}"),
		Kubeconfig: c.intercept(func(reply http.ResponseWriter, write *http.Request, api http.Handler) {
			writes.Add(1)
			api.ServeHTTP(reply, write)
		})})
	for _, replica := range []*rig.Process{first, second} {
		c.ready(replica)
		for _, path := range []string{"/healthz", "/livez"} {
			_, err := replica.Get(c.Context(), path)
			c.Must(err)
		}
	}
	c.Create(mounting(fx.CostlyDisk("db", "b")), mounting(localClaim("local", "6Gi")))
	c.Bound("local", "a1")
	c.placeholder("b")
	same(c, "the standby's writes", 0, writes.Load())

	first.Kill()
	c.Create(mounting(localClaim("next", "6Gi"), selecting(inZone("a"))))
	c.refused("next")
	if c.leader(lease) == holder {
		c.Error("the lease has not changed hands")
	}
	c.Delete(fx.Pod("next"))
	c.Create(node("b1"))
	c.Bound("db", "b1")
	same(c, "reasons", []string{waitingForNode}, c.history.reasonsOf("db"))
	same(c, "requests in zone b", 1, len(slices.DeleteFunc(c.status("all").Requests, func(r v1alpha1.Request) bool { return r.Zone != "b" })))
}

func TestTheLeaseFollowsPodNamespace(t *testing.T) {
	c := alone(t)
	c.Create(fx.Namespace("platform", nil), node("a1"), fx.Pod("db"))
	c.Run(rig.Scheduler{LeaderElect: true, Env: []string{"POD_NAMESPACE=platform"}})
	c.Bound("db", "a1")
	if c.leader("platform/"+v1alpha1.SchedulerName) == "" {
		c.Error("nobody holds the lease")
	}
}

// exitsSaying requires that a scheduler ends with a failure, and a message that holds the words.
func (c *scene) exitsSaying(s rig.Scheduler, words ...string) {
	c.Helper()
	s.ServiceAccount = true
	p, err := cluster.StartScheduler(c.Context(), s)
	c.Must(err)
	defer p.Kill()
	status, err := p.Wait(c.Context())
	output := strings.ReplaceAll(p.Tail(15), `\"`, `"`)
	if status != 1 || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(output, word) }) {
		c.Errorf("want status 1 and a message with %q, got status %d (%v) and:\n%s", words, status, err, output)
	}
}

func TestABadProfileIsRefusedAtStart(t *testing.T) {
	c := alone(t)
	plugins := func(text string) string {
		return configHeader + "profiles: [{schedulerName: mine, plugins: " + text + "}]"
	}
	for config, want := range map[string][]string{
		plugins("{multiPoint: {enabled: [{name: ZoneSpread}]}}"):                                                {"mine", "PodTopologySpread", "disabled"},
		plugins("{multiPoint: {enabled: [{name: AttachLimit}]}, postFilter: {enabled: [{name: AttachLimit}]}}"): {"mine", "NodeVolumeLimits", "disabled"},
		plugins("{multiPoint: {enabled: [{name: AttachLimit}], disabled: [{name: NodeVolumeLimits}]}}"):         {"mine", "DefaultPreemption", "postFilter"},
		plugins("{multiPoint: {enabled: [{name: AttachLimit}], disabled: [{name: NodeVolumeLimits}]}, " +
			"postFilter: {enabled: [{name: DefaultPreemption}, {name: AttachLimit}]}}"): {"mine", "DefaultPreemption", "postFilter"},
		withArgs("VolumeTopology", "{zoneKey: [example.com/hall]}"):        {"VolumeTopology", `"zoneKey"`, "zoneKeys"},
		withArgs("ZoneSpread", "{defaultConstraint: []}"):                  {"ZoneSpread", `"defaultConstraint"`, "defaultConstraints"},
		withArgs("AttachLimit", "{headroom: 10}"):                          {"AttachLimit", `"headroom"`, "headroomFromPercent"},
		withArgs("ZoneDemand", "{maxrequests: 1}"):                         {"ZoneDemand", `"maxrequests"`, "maxRequests"},
		withArgs("ZoneDemand", "{maxRequests: -1}"):                        {"maxRequests", "-1"},
		withArgs("VolumeTopology", "{zoneKeys: [kubernetes.io/hostname]}"): {"zoneKeys", "kubernetes.io/hostname"},
	} {
		c.exitsSaying(rig.Scheduler{Config: config}, want...)
	}
}

func TestGangSchedulingIsRefusedAtStart(t *testing.T) {
	c := alone(t)
	for _, gates := range []string{"GenericWorkload=true", "AllBeta=true"} {
		c.exitsSaying(rig.Scheduler{Args: []string{"--feature-gates=" + gates}}, "--feature-gates=GenericWorkload=false", "kube-scheduler")
	}
}

func TestAMissingPermissionIsNamedAtStart(t *testing.T) {
	c := alone(t)
	allowed := func(want bool) rig.Condition {
		return rig.Equal("the ServiceAccount may watch attachments", want, func() (bool, error) {
			review, err := cluster.Kube.AuthorizationV1().SubjectAccessReviews().Create(c.Context(), &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
				User:               "system:serviceaccount:" + v1alpha1.SystemNamespace + ":" + rig.ServiceAccount,
				ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "watch", Group: "storage.k8s.io", Resource: "volumeattachments"},
			}}, metav1.CreateOptions{})
			return err == nil && review.Status.Allowed, err
		})
	}
	shipped := rig.Get[rbacv1.ClusterRole](c.Case, "zonewise").Rules
	defer func() {
		rig.Edit(c.Case, "zonewise", func(role *rbacv1.ClusterRole) { role.Rules = shipped })
		c.Eventually(allowed(true))
	}()
	missing := []string{"volumeattachments", "nodegroups/status", "deployments"}
	rig.Edit(c.Case, "zonewise", func(role *rbacv1.ClusterRole) {
		role.Rules = slices.DeleteFunc(role.Rules, func(rule rbacv1.PolicyRule) bool {
			return slices.ContainsFunc(rule.Resources, func(resource string) bool { return slices.Contains(missing, resource) })
		})
	})
	c.Eventually(allowed(false))
	c.exitsSaying(rig.Scheduler{}, "volumeattachments", "nodegroups", "deployments", "manifests")
}

func TestAMissingCRDIsNamedAtStart(t *testing.T) {
	c := alone(t)
	const crd = "manifests/crds/zonewise.dev_volumelimits.yaml"
	c.Kubectl("delete", "--filename", crd)
	defer func() {
		c.Kubectl("create", "--filename", crd)
		c.Eventually(func() error { return cluster.Client.List(c.Context(), &v1alpha1.VolumeLimitList{}) })
	}()
	c.exitsSaying(rig.Scheduler{}, "volumelimits", "manifests")
}
