package cli_test

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/client-go/rest"

	"zonewise.dev/zonewise/internal/cli/snapshot"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/rig"
)

func write(c *rig.Case, content string) string {
	path := filepath.Join(c.TempDir(), "file")
	c.Must(os.WriteFile(path, []byte(content), 0o600))
	return path
}

// The real kube-scheduler makes the faults. Each answer must be the same from the cluster and from kubectl's dumps of it.
func TestFaultsOfStock(t *testing.T) {
	c := cluster.Case(t)
	c.Create(fx.Class(fx.DefaultClass), fx.Node("a1", "a").WithSlots(5),
		fx.Class("wide").WithNodeResources("[{name: attachable-volumes-aws-ebs, quantity: 2}]"))
	zonewise(c, "audit", 0, "No findings")

	db := fx.StatefulSet(stock("db").WithSpread(fx.HardSpread("db")), 3).WithClaims(fx.Claim("data").WithClass("wide"))
	c.Create(db, fx.Disk("books", "c"), stock("ledger", "books"))
	for i := range 3 {
		c.Create(db.ReplicaDisk(i, "a"), db.Replica(i))
	}
	c.Run(rig.Scheduler{Stock: true, Args: []string{"--feature-gates=DRADeviceTaintRules=false"}})
	c.Placed(map[string]int{"a": 3}, "db-0", "db-1", "db-2")
	c.Told("ledger", "node affinity")

	dumps := []string{
		write(c, c.Kubectl("get", "-A", "-o", "yaml", snapshot.DumpResources)),
		write(c, c.Kubectl("get", "-A", "-o", "json", snapshot.DumpResources)),
	}
	for line, want := range map[string]struct {
		status int
		words  []string
	}{
		"audit":        {1, []string{"Pod default/ledger", "(NodePastLimit)", "6 of 5 slots", "(DiskWithoutNode)", "(DisksInOneZone)"}},
		"zones":        {0, []string{"6/5", "NoNode"}},
		"zones sts/db": {0, []string{"db-0 (Hung)"}},
	} {
		live := zonewise(c, line, want.status, want.words...)
		for _, dump := range dumps {
			saved := zonewise(c, line+" -f "+dump, want.status)
			// audit repeats its source in the commands that it suggests, and goes on in the next line if that is long.
			saved.Stdout = strings.NewReplacer(" -f "+dump, "", " -f \\\n      "+dump, "").Replace(saved.Stdout)
			if diff := cmp.Diff(live, saved); diff != "" {
				t.Errorf("%s (-cluster +dump):\n%s", line, diff)
			}
		}
	}
	zonewise(c, "why ledger", 1, "volume pv-books", "zone c", "FailedScheduling", "Add a node")
}

func TestReadsArePagedAndWriteNothing(t *testing.T) {
	c := cluster.Case(t)
	for i := range 5 {
		c.Create(fx.Node(fmt.Sprint("a", i), "a"))
	}
	c.Create(stock("web").OnNode("a0"))
	target, err := url.Parse(cluster.Config.Host)
	c.Must(err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, err = rest.TransportFor(cluster.Config)
	c.Must(err)
	var mu sync.Mutex
	nodePages := 0
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		isDryRun := r.URL.Query().Get("dryRun") == "All"
		if r.Method != http.MethodGet && !isDryRun && !strings.HasSuffix(r.URL.Path, "accessreviews") {
			t.Errorf("a write: %s %s", r.Method, r.URL)
		}
		if r.URL.Path == "/api/v1/nodes" && r.URL.Query().Get("limit") == "2" {
			nodePages++
		}
		proxy.ServeHTTP(w, r)
	}))
	defer server.Close()

	zonewise(c, "audit --chunk-size=2 --server="+server.URL, 0, "5 nodes")
	for _, line := range []string{"why web", "zones", "init", "preflight"} {
		zonewise(c, line+" --server="+server.URL, 0)
	}
	if mu.Lock(); nodePages != 3 {
		t.Errorf("want 5 nodes in 3 pages, got %d", nodePages)
	}
	mu.Unlock()
}

func TestErrors(t *testing.T) {
	c := cluster.Case(t)
	closed := httptest.NewServer(nil)
	closed.Close()
	stranger := httptest.NewUnstartedServer(nil)
	stranger.Config.ErrorLog = log.New(io.Discard, "", 0)
	stranger.StartTLS()
	defer stranger.Close()
	expired := write(c, fmt.Sprintf(`{current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}],
clusters: [{name: c, cluster: {server: %q, insecure-skip-tls-verify: true}}], users: [{name: u, user: {token: expired}}]}`, cluster.Config.Host))

	for line, words := range map[string]string{
		"audit --kubeconfig=" + write(c, ""):                  "no cluster is configured",
		"audit --kubeconfig=" + write(c, "not: [a, config"):   "cannot use the kubeconfig",
		"zones --context=prod":                                `context "prod" does not exist`,
		"preflight --server=" + closed.URL:                    "cannot reach the API server at " + closed.URL,
		"init --server=" + stranger.URL:                       "not the one that your kubeconfig trusts",
		"audit --kubeconfig=" + expired:                       "does not accept your credentials",
		"audit --as=nobody":                                   `access denied: pods is forbidden: User "nobody" cannot list`,
		"why nobody":                                          `no pod "nobody" in namespace "default"`,
		"why db -n shop":                                      `no pod "db" in namespace "shop"`,
		"init":                                                "no node, NodePool or MachineDeployment",
		"audit -f " + write(c, "apiVersion: v1\nitems:\n- a"): "ends in the middle",
	} {
		if r := zonewise(c, line, 2, words); r.Stdout != "" || strings.Count(r.Stderr, "\n") != 1 {
			t.Errorf("%s: want one line on standard error, got %+v", line, r)
		}
	}
}

func TestLittleAccess(t *testing.T) {
	c := cluster.Case(t)
	c.Kubectl("create", "clusterrole", "little", "--verb=list", "--resource=pods,nodes,persistentvolumes,persistentvolumeclaims,storageclasses")
	c.Kubectl("create", "clusterrolebinding", "little", "--clusterrole=little", "--user=viewer")
	c.Eventually(func() error {
		_, err := cluster.Kubectl(t.Context(), "get", "nodes", "--as=viewer")
		return err
	})
	c.Create(fx.Node("a1", "a"), fx.Disk("old", "c"))
	zonewise(c, "audit --as=viewer", 1, "warning: You may not list csinodes", "(DiskWithoutNode)", "Not all was checked")
	zonewise(c, "preflight --as=viewer", 0, "Permissions Not checked: you may not list Deployments")

	c.Kubectl("create", "clusterrole", "more", "--verb=list", "--resource=deployments")
	c.Kubectl("create", "clusterrolebinding", "more", "--clusterrole=more", "--user=viewer")
	c.Eventually(func() error {
		_, err := cluster.Kubectl(t.Context(), "get", "deployments", "--as=viewer")
		return err
	})
	zonewise(c, "preflight --as=viewer", 1, "You may not create customresourcedefinitions")
}

func TestCompletionThroughKubectl(t *testing.T) {
	c := cluster.Case(t)
	c.Create(stock("db-0"), stock("web"), fx.StatefulSet(stock("db"), 0), fx.Namespace("shop", nil), fx.Node("a1", "east"), fx.Node("a2", "east"))
	dir := t.TempDir()
	c.Must(os.Symlink(cluster.Bin("kubectl-zonewise"), filepath.Join(dir, "kubectl_complete-zonewise")))
	for typed, want := range map[string]string{
		"why d": "db-0", "zones s": "statefulset/db", "audit -n sh": "shop", "pre": "preflight\tCheck that an install will work, or does",
		"rebalance s": "statefulset/db", "what-if --drain a1 a": "a2", "what-if --zone-down e": "east",
	} {
		cmd := exec.CommandContext(t.Context(), cluster.Bin("kubectl"), strings.Fields("__complete zonewise "+typed)...)
		cmd.Env = []string{"PATH=" + dir + string(os.PathListSeparator) + cluster.Bin(""), "KUBECONFIG=" + cluster.Kubeconfig, "HOME=" + dir}
		out, err := cmd.Output()
		if c.Must(err); !strings.HasPrefix(string(out), want+"\n:") {
			t.Errorf("%s: want %s alone, got %q", typed, want, out)
		}
	}
}
