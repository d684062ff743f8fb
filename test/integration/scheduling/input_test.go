package scheduling_test

import (
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/rig"
)

func TestABadAnnotationHoldsOnlyItsPodUntilCorrected(t *testing.T) {
	for key, tc := range map[string]struct{ bad, good, cure string }{
		v1alpha1.AnnotationWhenZoneUnavailable: {bad: "Sometimes", good: "Wait", cure: "FairShare"},
		v1alpha1.AnnotationReplicaClaims:       {bad: "app in (web", good: "app in (web)", cure: "selector"},
	} {
		t.Run(strings.TrimPrefix(key, "zonewise.dev/"), func(t *testing.T) {
			c := start(t)
			c.given(fx.Group("all", "a"), node("a1"))
			c.Create(member("web", "bad").WithAnnotation(key, tc.bad), member("web", "good"))
			c.Bound("good", "a1")
			c.Told("bad", key, tc.bad, tc.cure)
			c.Reason("bad", unschedulable)

			rig.Edit(c.Case, "bad", func(p *v1.Pod) { p.Annotations[key] = tc.good })
			c.Bound("bad", "a1")
			same(c, "placeholders", 0, c.history.ordered())
		})
	}
}

func TestAMissingClaimClassOrVolumeIsNamedAndAwaited(t *testing.T) {
	c := start(t)
	disk := fx.Disk("no-volume", "a")
	c.given(fx.Group("all", "a", "b"), node("a1"))
	c.Create(fx.Pod("no-claim", "absent"), mounting(fx.Claim("no-class").WithClass("gp9")),
		fx.Raw{disk.PersistentVolumeClaim}, fx.Pod("no-volume", "no-volume"), mounting(fx.Disk("good", "a")))
	c.Bound("good", "a1")
	for pod, missing := range map[string]string{"no-claim": "absent", "no-class": "gp9", "no-volume": "pv-no-volume"} {
		c.Told(pod, missing, "does not exist")
		c.Reason(pod, unschedulable)
	}

	c.Create(fx.Disk("absent", "a"))
	c.Bound("no-claim", "a1")
	c.Create(fx.Raw{disk.Volume})
	c.Bound("no-volume", "a1")
	c.Create(fx.Class("gp9"))
	c.Bound("no-class", "a1")
	same(c, "placeholders", 0, c.history.ordered())
}

func TestAMalformedClassHoldsOnlyItsNewPods(t *testing.T) {
	c := start(t)
	classes := map[string]struct{ text, want string }{
		"quantity":   {"[{name: memory, quantity: lots}]", "lots"},
		"field":      {"[{name: memory, quantiy: 1Gi}]", "quantiy"},
		"negative":   {"[{name: " + ebsSlots + ", quantity: -1}]", "-1"},
		"fraction":   {"[{name: " + ebsSlots + ", quantity: 1.5}]", "1.5"},
		"overflow":   {"[{name: memory, quantity: 99999999999Ei}]", "99999999999Ei"},
		"scope":      {"[{name: memory, quantity: 1Gi, per: rack}]", "rack"},
		"not-a-list": {"[{name: memory", v1alpha1.AnnotationNodeResources},
	}
	c.Create(node("a1"))
	for name, class := range classes {
		c.Create(fx.Class("bad-" + name).WithNodeResources(class.text))
	}
	c.given(attached(fx.Disk("resident", "a").WithClass("bad-quantity"), "a1"))
	for name := range classes {
		c.Create(mounting(fx.Disk(name, "a").WithClass("bad-" + name)))
	}
	c.Create(mounting(fx.Disk("good", "a")), fx.Pod("diskless"))
	c.Bound("good", "a1")
	c.Bound("diskless", "a1")
	for name, class := range classes {
		c.Told(name, "bad-"+name, class.want)
		c.refused(name)
	}

	c.setNodeResources("bad-quantity", "# as a Windows editor saves it\r\n\r\n- name: memory\r\n  quantity: \"1Gi\"\r\n")
	c.Bound("quantity", "a1")
}
