package limits_test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/rules/limits"
	"zonewise.dev/zonewise/internal/rules/volumes"
	fx "zonewise.dev/zonewise/test/fixture"
)

const rack = "example.com/rack"

// site is a ledger over four nodes: n1 and n2 in rack r1, n3 in r2 of the same zone, and n4 in another zone.
type site struct {
	cluster.Static
	clock   *clocktesting.FakeClock
	ledger  *limits.Ledger
	version int
	// pod and takes are the last reservation's.
	pod   *v1.Pod
	takes []limits.Take
}

func newSite(objects ...fx.Fixture) *site {
	node := func(name, zone, inRack string) fx.Fixture {
		return fx.BareNode(name, zone).WithLabels(fx.Labels{rack: inRack})
	}
	s := &site{clock: clocktesting.NewFakeClock(fx.Now), version: 1, Static: fx.View(fx.Class(fx.DefaultClass), fx.Driver(fx.EBS).WithPools(true),
		node("n1", "a", "r1"), node("n2", "a", "r1"), node("n3", "a", "r2"), node("n4", "b", "r3"),
		fx.Claim("data"), fx.Claim("probe").WithSize("1Pi"), fx.All(objects...))}
	restart(s)
	return s
}

// write stores objects as the API server would now. A PV is made now; all else was made long ago.
func (s *site) write(objects ...fx.Fixture) {
	for _, object := range fx.Flatten(objects...) {
		s.version++
		meta, now := object.(metav1.Object), metav1.NewTime(s.clock.Now())
		meta.SetResourceVersion(fmt.Sprint(s.version))
		meta.SetManagedFields([]metav1.ManagedFieldsEntry{{Time: &now}})
		if _, isPV := object.(*v1.PersistentVolume); isPV {
			meta.SetCreationTimestamp(now)
		}
		s.Put(object)
	}
}

func (s *site) draw(node string, claims ...string) ([]limits.Take, *limits.LimitUsage) {
	s.ledger.Sync()
	draw := s.ledger.PoolClaimsOf(volumes.Of(s.View, fx.Pod("new", claims...).Stored()))
	if draw == nil {
		return nil, nil
	}
	return draw.On(s.Nodes.Get(node).Labels, nil, false)
}

// heldGi reads what is held against the node's pool off the refusal of a claim that is too large for any.
func (s *site) heldGi(node string) int64 {
	_, limitUsage := s.draw(node, "probe")
	return limitUsage.Used >> 30
}

// The steps in the life of the claim data, of 10Gi, on the pool of n1.

func reserve(s *site) {
	s.pod = fx.Pod(fmt.Sprint("pod-", s.version)).Stored()
	s.takes, _ = s.draw("n1", "data")
	s.ledger.Reserve(s.pod.UID, s.Nodes.Get("n1"), s.takes)
}

func unreserve(s *site)  { s.ledger.Unreserve(s.pod.UID, s.takes) }
func restart(s *site)    { s.ledger = limits.NewLedger(s.View, s.clock) }
func selectNode(s *site) { s.write(fx.Claim("data").WithSelectedNode("n1")) }
func giveBack(s *site)   { s.write(fx.Claim("data")) }
func provision(s *site)  { s.write(fx.Disk("data").PromisedVolume()) }
func bindClaim(s *site)  { s.write(fx.Disk("data").WithSelectedNode("n1").OnlyClaim()) }

func republish(free string) func(*site) {
	return func(s *site) { s.write(fx.Pool(fx.HostKey, "n1", free)) }
}

func pass(d time.Duration) func(*site) { return func(s *site) { s.clock.Step(d) } }

func TestLedgerHolds(t *testing.T) {
	type steps = []func(*site)
	second := pass(time.Second)
	rewritePV := provision // as its controller does, within the second
	deleteClaim := func(s *site) { s.Remove(fx.Claim("data").Stored()) }
	// unseen runs steps with no Sync between them.
	unseen := func(all ...func(*site)) func(*site) {
		return func(s *site) {
			for _, step := range all {
				step(s)
			}
		}
	}
	for name, tc := range map[string]struct {
		steps  steps
		wantGi int64
	}{
		"reserved":         {steps{reserve}, 10},
		"unreserved":       {steps{reserve, unreserve}, 0},
		"unreserved twice": {steps{reserve, unreserve, unreserve}, 0},
		"a late Unreserve leaves the next pod's hold": {steps{reserve, func(s *site) {
			first, takes := s.pod, s.takes
			unreserve(s)
			giveBack(s)
			reserve(s)
			s.ledger.Unreserve(first.UID, takes)
		}}, 10},
		"a second pod shares the claim":            {steps{reserve, giveBack, reserve, unreserve}, 10},
		"being provisioned":                        {steps{reserve, selectNode}, 10},
		"a bind fails while it is provisioned":     {steps{reserve, selectNode, unreserve}, 10},
		"the failure is seen before the claim":     {steps{reserve, unreserve, selectNode}, 10},
		"the provisioner gives it back":            {steps{reserve, selectNode, giveBack}, 0},
		"it is given back at once":                 {steps{reserve, unseen(selectNode, giveBack), unreserve}, 0},
		"the claim is deleted":                     {steps{reserve, selectNode, deleteClaim}, 0},
		"it gets a PV that existed":                {steps{reserve, func(s *site) { s.write(fx.Disk("data").OnlyClaim()) }}, 0},
		"republished before it is selected":        {steps{reserve, second, republish("100Gi")}, 10},
		"republished before provisioning":          {steps{reserve, selectNode, second, republish("100Gi"), second, provision, bindClaim}, 10},
		"the same, within one second":              {steps{reserve, selectNode, republish("100Gi"), provision, bindClaim}, 10},
		"provisioned, not republished":             {steps{reserve, selectNode, provision, bindClaim, pass(time.Minute)}, 10},
		"republished after provisioning":           {steps{reserve, selectNode, provision, bindClaim, second, republish("90Gi")}, 0},
		"republished before the claim is bound":    {steps{reserve, selectNode, provision, second, republish("90Gi")}, 0},
		"republished in the same second":           {steps{reserve, selectNode, provision, republish("95Gi")}, 0},
		"republished just before the PV is stored": {steps{reserve, selectNode, republish("90Gi"), provision}, 0},
		"all seen at once":                         {steps{reserve, unseen(selectNode, provision, bindClaim, second, republish("90Gi"))}, 0},
		"an ended hold stays ended":                {steps{reserve, selectNode, provision, second, republish("90Gi"), bindClaim}, 0},
		"the pool is made anew": {steps{reserve, selectNode, func(s *site) {
			pool := fx.Pool(fx.HostKey, "n1", "100Gi")
			s.Remove(pool.Stored().DeepCopy())
			pool.Name = "another"
			s.write(pool)
		}}, 10},
		"almost ten minutes":                  {steps{reserve, selectNode, pass(limits.HoldFor - time.Second)}, 10},
		"ten minutes":                         {steps{reserve, selectNode, pass(limits.HoldFor)}, 0},
		"ten minutes, never selected":         {steps{reserve, pass(limits.HoldFor)}, 0},
		"ten minutes, then the claim changes": {steps{reserve, selectNode, pass(limits.HoldFor), selectNode}, 0},
		"another scheduler's claim":           {steps{selectNode}, 10},
		"restart, only reserved":              {steps{reserve, restart}, 0},
		"restart while provisioning":          {steps{reserve, selectNode, pass(time.Minute), restart}, 10},
		"restart before the republish":        {steps{reserve, selectNode, provision, bindClaim, restart}, 10},
		"restart, then the republish":         {steps{reserve, selectNode, provision, bindClaim, restart, second, republish("90Gi")}, 0},
		"restart after the republish":         {steps{reserve, selectNode, provision, bindClaim, second, republish("90Gi"), restart}, 0},
		"restart, in doubt of the order":      {steps{reserve, selectNode, provision, republish("90Gi"), rewritePV, restart, pass(59 * time.Second)}, 10},
		"the doubt lasts a minute":            {steps{reserve, selectNode, provision, republish("90Gi"), rewritePV, restart, pass(time.Minute)}, 0},
		"with no restart there is no doubt":   {steps{reserve, selectNode, republish("100Gi"), provision, pass(time.Minute)}, 10},
		"a restart adds no time":              {steps{reserve, selectNode, pass(9 * time.Minute), restart, pass(time.Minute)}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(fx.Pool(fx.HostKey, "n1", "100Gi"))
			for _, step := range tc.steps {
				step(s)
				s.ledger.Sync()
			}
			if got := s.heldGi("n1"); got != tc.wantGi {
				t.Errorf("%dGi are held, want %d", got, tc.wantGi)
			}
		})
	}
}

func TestLedgerSaysWhenAHoldExpires(t *testing.T) {
	s := newSite(fx.Pool(fx.HostKey, "n1", "100Gi"))
	reserve(s)
	if holds, expires := s.ledger.Sync(); holds != 1 || !expires.Equal(fx.Now.Add(limits.HoldFor)) {
		t.Errorf("Sync() = %d, %v, want one hold for ten minutes", holds, expires)
	}
	unreserve(s)
	if holds, expires := s.ledger.Sync(); holds != 0 || !expires.IsZero() {
		t.Errorf("Sync() = %d, %v, want no hold", holds, expires)
	}
}

func TestAHoldReachesAsFarAsItsPool(t *testing.T) {
	for key, wantGi := range map[string][4]int64{fx.HostKey: {10, 0, 0, 0}, rack: {10, 10, 0, 0}, fx.ZoneKey: {10, 10, 10, 0}} {
		t.Run(key, func(t *testing.T) {
			s := newSite()
			for _, node := range s.Nodes.List() {
				s.Put(fx.Pool(key, node.Labels[key], "100Gi").Stored())
			}
			reserve(s)
			if got := [4]int64{s.heldGi("n1"), s.heldGi("n2"), s.heldGi("n3"), s.heldGi("n4")}; got != wantGi {
				t.Errorf("Gi held for n1 to n4 are %v, want %v", got, wantGi)
			}
		})
	}
}

func TestPoolClaims(t *testing.T) {
	largest := func(free, size string) fx.Fixture {
		pool := fx.Pool(fx.HostKey, "n1", "0")
		if pool.Capacity, pool.MaximumVolumeSize = nil, new(resource.MustParse(size)); free != "" {
			pool.Capacity = new(resource.MustParse(free))
		}
		return pool
	}
	// The pod has two new claims of 10Gi.
	for name, tc := range map[string]struct {
		objects   fx.Objects
		wantTakes int
		want      string
	}{
		"both fit":                   {objects: fx.Objects{fx.Pool(fx.HostKey, "n1", "20Gi")}, wantTakes: 2},
		"each fits, not their sum":   {objects: fx.Objects{fx.Pool(fx.HostKey, "n1", "15Gi")}, want: "needs 20Gi of StorageClass gp3, the pool of n1 has 15Gi"},
		"one from each of two pools": {objects: fx.Objects{fx.Pool(fx.HostKey, "n1", "15Gi"), fx.Pool(rack, "r1", "15Gi")}, wantTakes: 2},
		"no pool":                    {objects: fx.Objects{fx.Pool(fx.HostKey, "n2", "1Ti")}, want: "the pool of n1 has 0"},
		"one gets an existing PV":    {objects: fx.Objects{fx.Pool(fx.HostKey, "n1", "15Gi"), fx.Disk("spare").AvailableVolume()}, wantTakes: 2},
		"a PV on another node":       {objects: fx.Objects{fx.Pool(fx.HostKey, "n1", "15Gi"), fx.Disk("spare", "b").AvailableVolume()}, want: "needs 20Gi"},
		"too large a volume":         {objects: fx.Objects{largest("1Ti", "5Gi")}, want: "needs 10Gi of StorageClass gp3, the pool of n1 has 5Gi"},
		"only the largest is stated": {objects: fx.Objects{largest("", "10Gi")}, wantTakes: 2},
		"a driver with no pools":     {objects: fx.Objects{fx.Driver(fx.EBS)}},
	} {
		t.Run(name, func(t *testing.T) {
			takes, limitUsage := newSite(fx.Claim("logs"), fx.All(tc.objects...)).draw("n1", "data", "logs")
			refusal := ""
			if limitUsage != nil {
				refusal = limitUsage.Sentence("n1")
			}
			if fx.Says(t, "the refusal", refusal, tc.want); len(takes) != tc.wantTakes {
				t.Errorf("takes are %+v, want %d", takes, tc.wantTakes)
			}
		})
	}
}

func TestAHoldFollowsAClaimThatAnotherSchedulerSendsElsewhere(t *testing.T) {
	s := newSite(fx.Pool(fx.HostKey, "n1", "100Gi"), fx.Pool(fx.HostKey, "n4", "100Gi"))
	reserve(s)
	s.write(fx.Claim("data").WithSelectedNode("n4"))
	if chosen, selected := s.heldGi("n1"), s.heldGi("n4"); chosen != 0 || selected != 10 {
		t.Errorf("%dGi are held on n1 and %dGi on n4, want 0 and 10", chosen, selected)
	}
}

func TestAnExistingPVSparesOneClaimThePool(t *testing.T) {
	type steps = []func(*site)
	claimShowsIt := func(s *site) {
		s.write(fx.Disk("data").Apply(func(d *fx.ClaimBuilder) { d.Spec.VolumeName = "pv-spare" }).OnlyClaim())
	}
	for name, tc := range map[string]struct {
		steps steps
		// wantFit is whether another claim of 10Gi fits, with a pool of 5Gi.
		wantFit    bool
		wantHeldGi int64
	}{
		"nobody has it":             {nil, true, 0},
		"a claim is reserved on it": {steps{reserve}, false, 0},
		"that claim is unreserved":  {steps{reserve, unreserve}, true, 0},
		"that claim gets another":   {steps{reserve, func(s *site) { s.write(fx.Disk("data").OnlyClaim()) }}, true, 0},
		"that claim is provisioned": {steps{reserve, selectNode}, true, 10},
		"only that claim shows it":  {steps{reserve, claimShowsIt}, false, 0},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(fx.Claim("logs"), fx.Pool(fx.HostKey, "n1", "5Gi"), fx.Disk("spare").AvailableVolume())
			for _, step := range tc.steps {
				step(s)
			}
			if _, limitUsage := s.draw("n1", "logs"); (limitUsage == nil) != tc.wantFit || s.heldGi("n1") != tc.wantHeldGi {
				t.Errorf("the refusal is %+v with %dGi held, want a fit to be %t with %dGi", limitUsage, s.heldGi("n1"), tc.wantFit, tc.wantHeldGi)
			}
		})
	}
}

func TestAnExistingPVGoesToThePodsSmallestClaim(t *testing.T) {
	s := newSite(fx.Claim("large").WithSize("100Gi"), fx.Pool(fx.HostKey, "n1", "20Gi"), fx.Disk("spare").WithSize("100Gi").AvailableVolume())
	if takes, limitUsage := s.draw("n1", "large", "data"); limitUsage == nil {
		t.Errorf("the pod takes %+v, want a refusal: the binder gives the PV to the claim of 10Gi, and the pool has no 100Gi", takes)
	}
}

func TestAnExistingPVGoesToTheFirstOfEqualClaims(t *testing.T) {
	s := newSite(fx.Claim("logs"), fx.Claim("next"), fx.Pool(fx.HostKey, "n1", "15Gi"), fx.Disk("spare").AvailableVolume())
	takes, _ := s.draw("n1", "data", "logs")
	s.ledger.Reserve("pod", s.Nodes.Get("n1"), takes)
	s.write(fx.Claim("logs").WithSelectedNode("n1"))
	if takes, limitUsage := s.draw("n1", "next"); limitUsage == nil {
		t.Errorf("the next claim takes %+v, want a refusal: data has the PV, and the pool has 5Gi left", takes)
	}
}

// One loop reserves. Beside it, binding cycles fail or go on, informers write, and the controller reads.
func TestLedgerUnderConcurrentUse(t *testing.T) {
	const pods, room = 200, 60
	s := newSite(fx.Pool(fx.HostKey, "n1", fmt.Sprint(10*room, "Gi")))
	var others sync.WaitGroup
	kept := 0
	for i := range pods {
		name := fmt.Sprint("c", i)
		s.Put(fx.Claim(name).Stored())
		others.Go(func() { s.heldGi("n1") })
		takes, limitUsage := s.draw("n1", name)
		if limitUsage != nil {
			continue
		}
		pod := fx.Pod(name).Stored()
		s.ledger.Reserve(pod.UID, s.Nodes.Get("n1"), takes)
		if i%2 == 0 {
			others.Go(func() { s.ledger.Unreserve(pod.UID, takes) })
			continue
		}
		kept++
		others.Go(func() {
			s.Put(fx.Claim(name).WithSelectedNode("n1").Stored(), fx.Pool(fx.HostKey, "n1", fmt.Sprint(10*room, "Gi")).Stored())
		})
	}
	others.Wait()
	if got := s.heldGi("n1"); got != int64(10*kept) || kept > room || kept < room/2 {
		t.Errorf("%d claims were kept and %dGi are held, want 10Gi for each of %d to %d", kept, got, room/2, room)
	}
}
