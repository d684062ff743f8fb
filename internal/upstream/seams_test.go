package upstream

import (
	"bytes"
	"crypto/sha256"
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/printer"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "record upstream's code as reviewed")

const (
	apiserver  = "k8s.io/apiserver:"
	appDir     = "k8s.io/kubernetes:cmd/kube-scheduler/app/"
	coreDir    = "k8s.io/kubernetes:pkg/scheduler/"
	spreadDir  = coreDir + "framework/plugins/podtopologyspread/"
	queueFile  = coreDir + "backend/queue/scheduling_queue.go"
	bindingDir = coreDir + "framework/plugins/volumebinding/"
)

// seams has, for each piece of ours, the upstream declarations that it copies or relies on.
// Each is a module, a file and a name. The compiler notices a changed signature, and this test a changed behaviour.
var seams = map[string][]string{
	// setup.go copies Setup, and replaces the clients that Config makes. command.go copies the command.
	"Setup": {
		appDir + "server.go Setup", appDir + "server.go NewSchedulerCommand", appDir + "server.go runCommand",
		appDir + "options/options.go Options.Config", appDir + "options/options.go createClients", appDir + "options/options.go makeLeaderElectionConfig",
	},
	// defaults.go runs before stock's defaults, on the scheme that loads the configuration.
	"Defaults": {
		coreDir + "apis/config/latest/latest.go Default", coreDir + "apis/config/v1/defaults.go SetDefaults_KubeSchedulerConfiguration",
		coreDir + "apis/config/v1/default_plugins.go getDefaultPlugins",
	},
	// liveness.go needs the authorizer to be asked about /livez.
	"AddLivenessCheck": {appDir + "server.go buildHandlerChain", appDir + "server.go newEndpointsHandler", apiserver + "pkg/endpoints/filters/authorization.go withAuthorization"},
	// queue.go needs NextEntity to be called only on a leader that has synced.
	"OnLeading": {appDir + "server.go Run", coreDir + "scheduler.go Scheduler.Run", coreDir + "schedule_one.go Scheduler.ScheduleOne"},
	// failure.go needs the failure handler to make its one write through the framework's APICacher.
	"OnFailure": {coreDir + "schedule_one.go Scheduler.handleSchedulingFailure", coreDir + "schedule_one.go updatePod", coreDir + "util/utils.go PatchPodStatus"},
	// profiles.go, and the plugins in another scheduler, need EventsToRegister to be called on frameworks that are complete.
	"CheckProfile": {coreDir + "scheduler.go New", coreDir + "scheduler.go buildQueueingHintMap", coreDir + "framework/runtime/framework.go frameworkImpl.ListPlugins"},
	// assumed.go needs an assumed pod to have its node's name, and a node's generation to change with its pods. It must
	// know every method of the cache that assumes or forgets a pod.
	"Assumed": {
		coreDir + "backend/cache/interface.go Cache",
		coreDir + "schedule_one.go Scheduler.assume", coreDir + "backend/cache/cache.go cacheImpl.IsAssumedPod",
		coreDir + "backend/cache/cache.go cacheImpl.GetPod", coreDir + "backend/cache/cache.go cacheImpl.UpdateSnapshot",
		coreDir + "framework/types.go NodeInfo.update",
	},
	// queuefilter overrides these methods, and must know every other way by which a pod enters or leaves the queue.
	"FilterQueue": {
		queueFile + " SchedulingQueue", queueFile + " PriorityQueue.Add", queueFile + " PriorityQueue.Pop", queueFile + " PriorityQueue.Done",
		queueFile + " PriorityQueue.AddUnschedulablePodIfNotPresent", queueFile + " PriorityQueue.Update", queueFile + " PriorityQueue.Delete",
		queueFile + " PriorityQueue.MoveAllToActiveOrBackoffQueue", queueFile + " PriorityQueue.moveAllToActiveOrBackoffQueue",
		queueFile + " PriorityQueue.isPodWorthRequeuing", queueFile + " PriorityQueue.Activate", coreDir + "eventhandlers.go addAllEventHandlers",
	},
	// search.go gives the search PreFilter's results, also for a second time. It has no node filtered that finder.go has
	// passed, so it must know every other node that the scheduler tries. sample.go copies the number of nodes to score.
	"SearchShortlists": {
		coreDir + "schedule_one.go Scheduler.schedulePod", coreDir + "schedule_one.go Scheduler.findNodesThatFitPod",
		coreDir + "schedule_one.go Scheduler.findNodesThatPassFilters", coreDir + "schedule_one.go Scheduler.numFeasibleNodesToFind",
		coreDir + "schedule_one.go Scheduler.evaluateNominatedNode", coreDir + "framework/runtime/framework.go frameworkImpl.RunPreFilterPlugins",
		coreDir + "framework/runtime/framework.go frameworkImpl.RunFilterPluginsWithNominatedPods", coreDir + "framework/runtime/framework.go addGENominatedPods",
	},
	// binder copies the stock binder's rules for unbound claims, and caches its answers for bound ones by what those read.
	"ReplaceVolumeBinder": {
		bindingDir + "volume_binding.go New", bindingDir + "binder.go SchedulerVolumeBinder", bindingDir + "binder.go NewVolumeBinder",
		bindingDir + "binder.go volumeBinder.GetPodVolumeClaims", bindingDir + "binder.go volumeBinder.FindPodVolumes",
		bindingDir + "binder.go volumeBinder.checkBoundClaims", bindingDir + "binder.go volumeBinder.findMatchingVolumes",
		bindingDir + "binder.go volumeBinder.checkVolumeProvisions", bindingDir + "binder.go volumeBinder.hasEnoughCapacity",
		bindingDir + "binder.go capacitySufficient", bindingDir + "binder.go volumeLimit", bindingDir + "binder.go volumeBinder.nodeHasAccess",
		bindingDir + "binder.go byPVCSize.Less", bindingDir + "binder.go BindingInfo",
		"k8s.io/kubernetes:pkg/apis/core/v1/helper/helpers.go MatchTopologySelectorTerms",
		bindingDir + "assume_cache.go NewPVAssumeCache", bindingDir + "assume_cache.go PVAssumeCache.ListPVs",
		bindingDir + "binder.go volumeBinder", bindingDir + "binder.go PodVolumeClaims", bindingDir + "binder.go volumeBinder.AssumePodVolumes",
		"k8s.io/component-helpers:storage/volume/pv_helpers.go FindMatchingVolume", "k8s.io/component-helpers:storage/volume/helpers.go CheckNodeAffinity",
	},
	// The plugin ZoneSpread must filter and score as stock PodTopologySpread does, and copies its default constraints.
	"StockSpread": {
		spreadDir + "filtering.go PodTopologySpread.PreFilter", spreadDir + "filtering.go PodTopologySpread.calPreFilterState",
		spreadDir + "filtering.go PodTopologySpread.Filter", spreadDir + "filtering.go PodTopologySpread.updateWithPod",
		spreadDir + "filtering.go preFilterState.minMatchNum", spreadDir + "plugin.go systemDefaultConstraints",
		spreadDir + "common.go PodTopologySpread.filterTopologySpreadConstraints", spreadDir + "common.go topologySpreadConstraint.matchNodeInclusionPolicies",
		spreadDir + "scoring.go PodTopologySpread.initPreScoreState", spreadDir + "scoring.go scoreForCount",
		spreadDir + "scoring.go PodTopologySpread.Score",
		spreadDir + "scoring.go PodTopologySpread.NormalizeScore",
		spreadDir + "scoring.go PodTopologySpread.PreScore", spreadDir + "scoring.go topologyNormalizingWeight",
		spreadDir + "common.go PodTopologySpread.buildDefaultConstraints", spreadDir + "common.go countPodsMatchSelector",
		spreadDir + "plugin.go PodTopologySpread.EventsToRegister",
	},
}

func TestUpstreamIsAsReviewed(t *testing.T) {
	dirs := map[string]string{}
	for _, module := range []string{"k8s.io/kubernetes", "k8s.io/apiserver", "k8s.io/component-helpers"} {
		dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", module).Output()
		if err != nil {
			t.Fatal(err)
		}
		dirs[module] = strings.TrimSpace(string(dir))
	}
	for seam, declarations := range seams {
		t.Run(seam, func(t *testing.T) {
			path := filepath.Join("testdata", seam+".txt")
			reviewed, _ := os.ReadFile(path) // With no file, nothing has been reviewed.
			var found strings.Builder
			for _, declaration := range declarations {
				file, name, _ := strings.Cut(declaration, " ")
				module, inModule, _ := strings.Cut(file, ":")
				line := fmt.Sprintf("%s %s\n", digestOf(t, filepath.Join(dirs[module], inModule), name), declaration)
				if found.WriteString(line); !*update && !strings.Contains(string(reviewed), line) {
					t.Errorf("%s has changed in %s: check that %s still holds, as docs/upgrading-kubernetes.md says", name, file, seam)
				}
			}
			if *update {
				if err := os.WriteFile(path, []byte(found.String()), 0o644); err != nil {
					t.Fatal(err)
				}
			}
		})
	}
}

// digestOf returns a digest of a function, a method, a type or a variable, that its comments and layout do not change.
func digestOf(t *testing.T, path, name string) string {
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, path, nil, parser.SkipObjectResolution)
	if err != nil {
		t.Fatal(err)
	}
	for node := range ast.Preorder(file) {
		if nameOf(node) != name {
			continue
		}
		var source bytes.Buffer
		if err := printer.Fprint(&source, files, node); err != nil {
			t.Fatal(err)
		}
		return fmt.Sprintf("%.8x", sha256.Sum256(bytes.Join(bytes.Fields(source.Bytes()), nil)))
	}
	t.Errorf("%s no longer declares %s", path, name)
	return ""
}

func nameOf(node ast.Node) string {
	switch node := node.(type) {
	case *ast.TypeSpec:
		return node.Name.Name
	case *ast.ValueSpec:
		return node.Names[0].Name
	case *ast.FuncDecl:
		if node.Recv == nil {
			return node.Name.Name
		}
		receiver := node.Recv.List[0].Type
		if pointer, ok := receiver.(*ast.StarExpr); ok {
			receiver = pointer.X
		}
		return fmt.Sprintf("%v.%s", receiver, node.Name.Name)
	default:
		return ""
	}
}
