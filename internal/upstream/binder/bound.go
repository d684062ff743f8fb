package binder

import (
	"slices"
	"strings"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/volumebinding"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/rules/volumes"
)

// boundClaims has the stock binder check a pod's bound claims, once for all the nodes that have the same topology.
type boundClaims struct {
	askStock func(*v1.Node) (volumebinding.ConflictReasons, error)
	// keys are all the node labels that the answer depends on. answers caches it by their values, and is nil if it
	// depends on more than labels.
	keys    []string
	mu      sync.RWMutex
	answers map[string]volumebinding.ConflictReasons
}

func newBoundClaims(view *cluster.View, claims []*v1.PersistentVolumeClaim, askStock func(*v1.Node) (volumebinding.ConflictReasons, error)) *boundClaims {
	c := &boundClaims{askStock: askStock}
	for _, claim := range claims {
		// How an in-tree PV is matched depends on the CSI migration annotation of the node's CSINode, which is not a label.
		pv := view.Volumes.Get(claim.Spec.VolumeName)
		if pv == nil || !volumes.IsNative(pv) {
			return c
		}
		c.keys = append(c.keys, cluster.AffinityKeysOf(pv)...)
	}
	// An answer is worth caching only if it depends on labels that nodes can share.
	if slices.Sort(c.keys); !slices.ContainsFunc(c.keys, volumes.IsHostKey) {
		c.keys, c.answers = slices.Compact(c.keys), map[string]volumebinding.ConflictReasons{}
	}
	return c
}

// check returns the reasons why the claims cannot attach to the node. The caller must not change them.
func (c *boundClaims) check(node *v1.Node) (volumebinding.ConflictReasons, error) {
	if c.answers == nil {
		return c.askStock(node)
	}
	topology := c.topologyOf(node)
	c.mu.RLock()
	reasons, known := c.answers[topology]
	c.mu.RUnlock()
	if known {
		return reasons, nil
	}
	reasons, err := c.askStock(node)
	if err == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.answers[topology] = reasons
	}
	return reasons, err
}

// topologyOf returns the node's cache key, which is its values for the keys. An absent label gives another key than an
// empty one.
func (c *boundClaims) topologyOf(node *v1.Node) string {
	var b strings.Builder
	for _, key := range c.keys {
		value, present := node.Labels[key]
		if !present {
			value = "?"
		}
		if len(c.keys) == 1 {
			return value
		}
		b.WriteString(value + ",")
	}
	return b.String()
}
