package propose

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"zonewise.dev/zonewise/internal/discovery/draft"
	"zonewise.dev/zonewise/internal/groups"
)

// Labels by which managed Kubernetes names a node's pool.
const (
	labelGKE = "cloud.google.com/gke-nodepool"
	labelAKS = "kubernetes.azure.com/agentpool"
)

var (
	// poolKeys are set by what makes the nodes, so they can be relied on.
	poolKeys = []string{draft.LabelNodePool, "eks.amazonaws.com/nodegroup", "alpha.eksctl.io/nodegroup-name", labelGKE, labelAKS, "kops.k8s.io/instancegroup"}
	// likelyKeys are what people call their pools, and then what tells nodes apart at all.
	likelyKeys = []string{"pool", "nodepool", "node-pool", "nodegroup", "node-group", "role", v1.LabelInstanceTypeStable}
)

// pool is the nodes that have one label. That is "" for those that have none of the known keys.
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

// fleetingKeys match the labels that differ between nodes, or between a node and the one that replaces it.
var fleetingKeys = regexp.MustCompile(`(?i)hostname|zone|region|^topology\.|^beta\.|^failure-domain\.|^zonewise\.dev/|version|image|instance-id|` +
	`^k8s\.io/|^eks\.amazonaws\.com/(source|nodegroup-)|^cloud\.google\.com/|^kubernetes\.azure\.com/|^karpenter\.k8s\.|^feature\.node\.`)

// labels returns those that all the nodes have, and that a new one would have too: pods may select on any of them.
func (p *pool) labels(isZoneKey func(string) bool) map[string]string {
	shared := maps.Clone(p.nodes[0].Labels)
	maps.DeleteFunc(shared, func(key, value string) bool {
		return key != p.key && (fleetingKeys.MatchString(key) || isZoneKey(key) || value == p.nodes[0].Name || isStandard(key)) ||
			slices.ContainsFunc(p.nodes, func(node *v1.Node) bool { return !labels.Set(node.Labels).Has(key) || node.Labels[key] != value })
	})
	return shared
}

// isStandard reports a label that a NodeGroup is taken to match without stating it, and that a pool may well mix.
func isStandard(key string) bool { return key == v1.LabelInstanceTypeStable || key == v1.LabelOSStable }

// taints returns those that all the nodes have, but for the ones that come and go.
func (p *pool) taints() []v1.Taint {
	var noGroup *groups.Group
	return slices.DeleteFunc(slices.Clone(p.nodes[0].Spec.Taints), func(taint v1.Taint) bool {
		return noGroup.IsStartupTaint(taint) || strings.HasPrefix(taint.Key, "node.kubernetes.io/") || strings.Contains(taint.Key, "ClusterAutoscaler") ||
			taint.Key == "karpenter.sh/disrupted" || slices.ContainsFunc(p.nodes, func(node *v1.Node) bool {
			return !slices.ContainsFunc(node.Spec.Taints, func(other v1.Taint) bool { return other.MatchTaint(&taint) && other.Value == taint.Value })
		})
	})
}
