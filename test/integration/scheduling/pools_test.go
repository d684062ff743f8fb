package scheduling_test

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	v1 "k8s.io/api/core/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/rig"
)

func (c *scene) selected(claim, node string) {
	c.Helper()
	c.Eventually(is("selected node of "+claim, node, func() string {
		return rig.Get[v1.PersistentVolumeClaim](c.Case, claim).Annotations[storagehelpers.AnnSelectedNode]
	}))
}

func TestPoolsOfANodeARackAndAZoneAreNotPromisedTwice(t *testing.T) {
	c := start(t)
	rack := fx.Labels{"rack": "r1"}
	c.given(localStorage(), withPool("a1", "10Gi"),
		localNode("b1").WithLabels(rack), localNode("b2").WithLabels(rack), capacity("rack", "10Gi", rack),
		localNode("c1"), localNode("c2"), capacity("zone", "10Gi", inZone("c")))
	pods := c.several("db", 11, func(name string) fx.Fixture { return mounting(localClaim(name, "3Gi")) })
	c.Stays(c.spreadIs(perZone{"a": 3, "b": 3, "c": 3, unbound: 2}, pods...))
}

func TestAPodsClaimsAreSummed(t *testing.T) {
	c := start(t)
	c.given(localStorage(), withPool("a1", "100Gi"), localClaim("tables", "60Gi"), localClaim("journal", "60Gi"))
	c.Create(fx.Pod("db", "tables", "journal"))
	c.Told("db", "120Gi", "100Gi")
	c.Create(withPool("a2", "200Gi"))
	c.Bound("db", "a2")
}

func TestAHoldOutlastsARestartAndEndsWhenThePoolIsRepublished(t *testing.T) {
	c := start(t)
	c.given(localStorage(), withPool("a1", "10Gi"))
	c.Create(mounting(localClaim("provisioned", "4Gi")))
	c.Bound("provisioned", "a1")
	c.Create(mounting(localClaim("provisioning", "4Gi").WithLabels(stalled)))
	c.selected("provisioning", "a1")

	c.crash()
	c.Create(mounting(localClaim("next", "3Gi")))
	c.refused("next")

	// This figure has the first disk taken off, and the second is still to come: 6 - 4 is too little.
	c.republish("a1", "6Gi")
	c.Held("next")
	rig.Edit(c.Case, "provisioning", func(claim *v1.PersistentVolumeClaim) { claim.Labels = nil })
	c.Bound("provisioning", "a1")
	c.republish("a1", "3Gi")
	c.Bound("next", "a1")
}

func TestAHoldEndsWhenProvisioningFails(t *testing.T) {
	c := start(t)
	c.given(localStorage(), withPool("a1", "10Gi"))
	c.Create(mounting(localClaim("first", "6Gi").WithLabels(stalled)))
	c.selected("first", "a1")
	c.Create(mounting(localClaim("next", "6Gi")))
	c.refused("next")

	// The disk may come even though its pod has gone, until the provisioner hands the claim back.
	c.Delete(fx.Pod("first"))
	c.Held("next")
	rig.Edit(c.Case, "first", func(claim *v1.PersistentVolumeClaim) { delete(claim.Annotations, storagehelpers.AnnSelectedNode) })
	c.Bound("next", "a1")
}

func TestAHoldAcrossFailedWrites(t *testing.T) {
	c := alone(t)
	var claimFailures, bindFailures atomic.Int32
	c.Create(localStorage(), withPool("a1", "10Gi"), withPool("b1", "10Gi"))
	c.Run(rig.Scheduler{Kubeconfig: c.intercept(func(reply http.ResponseWriter, write *http.Request, api http.Handler) {
		switch {
		case strings.HasSuffix(write.URL.Path, "/persistentvolumeclaims/unreserved"):
			claimFailures.Add(1)
		case strings.HasSuffix(write.URL.Path, "/pods/unbound/binding"):
			bindFailures.Add(1)
		default:
			api.ServeHTTP(reply, write)
			return
		}
		http.Error(reply, "the test fails this write", http.StatusInternalServerError)
	})})
	c.Create(mounting(localClaim("unreserved", "6Gi"), selecting(inZone("a"))), mounting(localClaim("unbound", "6Gi"), selecting(inZone("b"))))
	c.Eventually(is("both writes have failed", true, func() bool { return claimFailures.Load() > 0 && bindFailures.Load() > 0 }))

	// The first claim never reached its provisioner. The second has its disk, though its pod is not bound.
	c.Create(mounting(localClaim("after-unreserve", "6Gi"), selecting(inZone("a"))), mounting(localClaim("after-bind", "6Gi"), selecting(inZone("b"))))
	c.Bound("after-unreserve", "a1")
	c.refused("after-bind")
}
