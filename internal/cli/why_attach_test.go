package cli_test

import (
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"zonewise.dev/zonewise/internal/cli/diagnose"
	"zonewise.dev/zonewise/internal/cli/why"
	fx "zonewise.dev/zonewise/test/fixture"
)

func TestWhyAPodWaitsWhereItsDiskCanAttach(t *testing.T) {
	large := func(name string) *fx.PodBuilder { return fx.Pod(name, "data").WithRequest(v1.ResourceCPU, "6") }
	inUse := fx.Objects{nodes("a"), fx.Node("a2", "a"), plainDisk("data"), running(large("old"), "a1"), large("db")}
	clone := fx.All(nodes("a"), fx.Class(fx.DefaultClass), fx.Claim("data").CloneOf("live"))
	runWhys(t, map[string]whyCase{
		"its disk is in use":  {inUse, diagnose.Stuck, []string{"data is ReadWriteOnce, and pod old uses it on node a1", "Recreate"}},
		"a clone's source":    {fx.Objects{clone, fx.Disk("live", "b"), large("db")}, diagnose.Stuck, []string{"needs a node in zone b", "clone of claim live"}},
		"a clone of no claim": {fx.Objects{clone, large("db")}, diagnose.Stuck, []string{"clone of claim live, which has no disk yet", "correct dataSource"}},
		"an attach was refused": {
			fx.Objects{nodes("a"), plainDisk("data"), plainDisk("other"), fx.Attachment("other", "a1").FailedWith(8), large("db")}, diagnose.Stuck, []string{"ResourceExhausted"},
		},
	})
	out := run(t, dump(inUse...), "why", "db").Out
	expectWords(t, out, "needs more cpu than the node has left", "has a disk that is in use on another node")
}

func TestWhyShowsABanOnlyIfItIsBroken(t *testing.T) {
	const pd = "pd.csi.storage.gke.io"
	node := fx.Node("a1", "a").WithDriver(pd, 127).WithLabels(fx.Labels{"cloud.google.com/machine-family": "e2"})
	for diskType, want := range map[string]bool{"pd-balanced": false, "hyperdisk-balanced": true} {
		class := fx.Class("gce").WithDriver(pd).WithParameters(map[string]string{"type": diskType})
		input := dump(node, class, plainDisk("data").WithDriver(pd).WithClass("gce"), stock("db", "data").OnNode("a1"))
		limits := strings.Join(decode[why.Report](t, run(t, input, "why", "db", "-o", "json")).Limits, "\n")
		expect(t, "whether the ban is among:\n"+limits, want, strings.Contains(limits, "gce-no-hyperdisk"))
	}
}
