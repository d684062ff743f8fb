package propose

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/controllers/discovery/draft"
	"zonewise.dev/zonewise/internal/rules/groups"
	"zonewise.dev/zonewise/internal/rules/volumes"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// Labels by which managed Kubernetes names a node's pool.
const (
	labelGKE = "cloud.google.com/gke-nodepool"
	labelAKS = "kubernetes.azure.com/agentpool"
)

var (
	// poolKeys are the labels by which provisioners and managed services name a node's pool, so they are reliable.
	poolKeys = []string{draft.LabelNodePool, "eks.amazonaws.com/nodegroup", "alpha.eksctl.io/nodegroup-name", labelGKE, labelAKS, "kops.k8s.io/instancegroup"}
	// likelyKeys are tried next: labels that people commonly use to name pools and, as a last resort, the instance type.
	likelyKeys = []string{"pool", "nodepool", "node-pool", "nodegroup", "node-group", "role", v1.LabelInstanceTypeStable}
)

// pool is the nodes that share the label key=value. Both are "" for the nodes that have none of poolKeys and likelyKeys.
type pool struct {
	key, value string
	nodes      []*v1.Node
}

func poolsOf(nodes []*v1.Node) []*pool {
	pools, keys := map[[2]string]*pool{}, slices.Concat(poolKeys, likelyKeys)
	for _, node := range nodes {
		var label [2]string
		if i := slices.IndexFunc(keys, func(key string) bool { return node.Labels[key] != "" }); i >= 0 {
			label = [2]string{keys[i], node.Labels[keys[i]]}
		}
		if pools[label] == nil {
			pools[label] = &pool{key: label[0], value: label[1]}
		}
		pools[label].nodes = append(pools[label].nodes, node)
	}
	return slices.SortedFunc(maps.Values(pools), func(a, b *pool) int { return cmp.Or(cmp.Compare(a.value, b.value), cmp.Compare(a.key, b.key)) })
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

func (p *pool) name() string {
	return cmp.Or(strings.Trim(notInName.ReplaceAllString(strings.ToLower(p.value), "-"), "-"), "nodes")
}

// unstableKeys matches the labels that may differ between a pool's nodes, or between a node and its replacement.
var unstableKeys = regexp.MustCompile(`(?i)hostname|zone|region|^topology\.|^beta\.|^failure-domain\.|^zonewise\.dev/|version|image|instance-id|` +
	`^k8s\.io/|^eks\.amazonaws\.com/(source|nodegroup-)|^cloud\.google\.com/|^kubernetes\.azure\.com/|^karpenter\.k8s\.|^feature\.node\.`)

// stableKeys matches the exceptions to unstableKeys: labels that reflect a setting of the pool.
var stableKeys = regexp.MustCompile(`^cloud\.google\.com/(gke-(spot|preemptible|provisioning|accelerator|tpu-accelerator|tpu-topology)|machine-family|compute-class)$|` +
	`^kubernetes\.azure\.com/(scalesetpriority|accelerator|mode)$|^karpenter\.k8s\.aws/ec2nodeclass$`)

// labels returns the spec.labels for the pool: those that all its nodes share and that a new node would
// have too. It keeps an unstable label if pods select on it, because a NodeGroup is not eligible for a pod
// that selects on a label that it omits. It also returns the keys that it left out as unstable, sorted.
func (p *pool) labels(isZoneKey func(string) bool, selected sets.Set[string]) (shared map[string]string, unstable []string) {
	shared = map[string]string{}
	for key, value := range p.nodes[0].Labels {
		switch {
		case slices.ContainsFunc(p.nodes, func(node *v1.Node) bool { return !labels.Set(node.Labels).Has(key) || node.Labels[key] != value }):
		case key == p.key:
			shared[key] = value
		case isZoneKey(key), isStandard(key), volumes.IsHostKey(key), value == p.nodes[0].Name, key == v1alpha1.LabelRefused:
		case selected.Has(key), stableKeys.MatchString(key), !unstableKeys.MatchString(key):
			shared[key] = value
		default:
			unstable = append(unstable, key)
		}
	}
	slices.Sort(unstable)
	return shared, unstable
}

// isStandard reports whether the label is one that a NodeGroup is assumed to match without
// stating it. A pool often mixes values of these.
func isStandard(key string) bool { return key == v1.LabelInstanceTypeStable || key == v1.LabelOSStable }

// taints returns the taints that all the pool's nodes have, except temporary ones, such as
// those for startup, node conditions and scale-down.
func (p *pool) taints() []v1.Taint {
	var noGroup *groups.Group
	return slices.DeleteFunc(slices.Clone(p.nodes[0].Spec.Taints), func(taint v1.Taint) bool {
		return noGroup.IsStartupTaint(taint) || strings.HasPrefix(taint.Key, "node.kubernetes.io/") || strings.Contains(taint.Key, "ClusterAutoscaler") ||
			groups.IsLeavingTaint(taint) || slices.ContainsFunc(p.nodes, func(node *v1.Node) bool {
			return !slices.ContainsFunc(node.Spec.Taints, func(other v1.Taint) bool { return cluster.SameTaint(other, taint) })
		})
	})
}
