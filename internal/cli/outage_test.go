package cli_test

import (
	"strings"
	"testing"
	"time"

	"zonewise.dev/zonewise/internal/cli/why"
	fx "zonewise.dev/zonewise/test/fixture"
)

const adviceToWait = "wait and keep the claim"

func TestWhyAdvisesWaitingOnlyIfTheDiskHasNowhereToGo(t *testing.T) {
	for name, tc := range map[string]struct {
		cluster fx.Objects
		want    bool
	}{
		"the zone is down":        {fx.Objects{fx.Disk("data", "a"), lost("a2", "a", time.Hour)}, true},
		"another node is well":    {fx.Objects{fx.Disk("data", "a"), fx.Node("a2", "a")}, false},
		"a regional disk":         {fx.Objects{fx.Disk("data", "a", "b")}, false},
		"a disk that has no zone": {fx.Objects{fx.Disk("data")}, false},
	} {
		t.Run(name, func(t *testing.T) {
			input := dump(tc.cluster, nodes("b"), lost("a1", "a", time.Hour), running(stock("db", "data"), "a1"))
			cure := decode[why.Report](t, run(t, input, "why", "db", "-o", "json")).Cure
			expect(t, "whether it says to wait: "+cure, tc.want, strings.Contains(cure, adviceToWait))
		})
	}
}

func TestAuditInAnOutage(t *testing.T) {
	db, found := asleep(fx.Pod("db"), "c"), []string{"DiskWithoutNode db"}
	runAudits(t, map[string]auditCase{
		"the zone is down":     {cluster: fx.Objects{nodes("a"), lost("c1", "c", time.Hour), db}, want: found, wantWords: []string{adviceToWait}},
		"its group has failed": {cluster: fx.Objects{nodes("a"), failed(fx.Group("all", "a", "c"), "c"), db}, want: found, wantWords: []string{"while the zone is Unavailable"}},
	})
}

func TestTheTaintCanBePasted(t *testing.T) {
	const node = "gke-prod-default-pool-c52e71f0-x7kq"
	const taint = "\n    kubectl taint node " + node + " \\\n      node.kubernetes.io/out-of-service=nodeshutdown:NoExecute\n"
	input := dump(lost(node, "a", time.Hour), plainDisk("d0"), plainDisk("d1"), running(stock("db", "d0"), node), running(stock("kv", "d1"), node))
	for _, args := range [][]string{{"audit"}, {"why", "db"}} {
		out := run(t, input, args...).Out
		expect(t, "the commands in:\n"+out, 1, strings.Count(out, taint))
		expectNarrow(t, out)
	}
}
