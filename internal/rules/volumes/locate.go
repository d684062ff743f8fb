package volumes

import (
	"fmt"
	"path"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	volumehelpers "k8s.io/cloud-provider/volume/helpers"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/rules/problem"
	"zonewise.dev/zonewise/internal/rules/zones"
)

// locate sets Terms, Zones, Enforced, Pin and PinnedTo from node selector terms, of which a node must match one.
func (v *Volume) locate(view *cluster.View, terms []v1.NodeSelectorTerm) {
	v.settle(view, terms, v.reachOf(view, terms))
}

// reachOf works out where the nodes are that the terms allow. For claims that have no PV, the result is the same.
func (v *Volume) reachOf(view *cluster.View, terms []v1.NodeSelectorTerm) cluster.Reach {
	reach := cluster.Reach{Zones: zones.Only(), Enforced: zones.Only()}
	for _, term := range terms {
		if !reach.Enforced.IsAny() {
			reach.Enforced = reach.Enforced.Union(v.enforced(view.Keys, term))
		}
		r := hostRequirement(view, term)
		if r == nil {
			reach.Zones, reach.BeyondHosts = reach.Zones.Union(valuesInTerm(view, v1.LabelTopologyZone, term)), true
			continue
		}
		for _, host := range r.Values {
			nodes := nodesOf(view, r.Key, host)
			if reach.Hosts = append(reach.Hosts, host); len(nodes) == 0 {
				reach.Zones = reach.Zones.Union(valuesInTerm(view, v1.LabelTopologyZone, term))
			}
			for _, node := range nodes {
				reach.Nodes = append(reach.Nodes, node.Name)
				if zone := view.Keys.Of(node); zone == "" {
					reach.Zones = zones.Any()
				} else {
					reach.Zones = reach.Zones.Union(zones.Only(zone))
				}
			}
		}
	}
	reach.SortHosts()
	return reach
}

// settle is locate for terms whose reach is known.
func (v *Volume) settle(view *cluster.View, terms []v1.NodeSelectorTerm, reach cluster.Reach) {
	if v.Terms = terms; len(terms) == 0 {
		return
	}
	v.Zones = withoutNonZonal(view, reach.Zones)
	// The terms may call the zones by other names.
	v.Enforced = reach.Enforced.Union(v.Zones)
	if reach.BeyondHosts {
		return
	}
	v.PinnedTo = reach.Nodes
	switch {
	case v.PV == nil:
		v.Pin = problem.New("claim %s can only get a local disk on %s", v.ClaimName, someNodes(reach.Hosts))
	case len(reach.Nodes) == 0:
		v.Pin = problem.New("claim %s is a local disk on %s, which is gone", v.ClaimName, someNodes(reach.Hosts)).WithCure("bring the node back, as the data is only there")
	default:
		v.Pin = problem.New("claim %s is a local disk on %s", v.ClaimName, someNodes(reach.Hosts))
	}
}

// enforced returns the zones that stock kube-scheduler allows for the term. It ignores NotIn on any key but the
// standard zone label, because a node that lacks the key passes NotIn whatever its zone. For an in-tree PV it ignores
// NotIn on the standard label too, because CSI migration rewrites that to the driver's own key.
func (v *Volume) enforced(keys zones.Keys, term v1.NodeSelectorTerm) zones.Set {
	loose := func(r v1.NodeSelectorRequirement) bool {
		return r.Operator == v1.NodeSelectorOpNotIn && (r.Key != v1.LabelTopologyZone || v.PV != nil && !IsNative(v.PV))
	}
	if !slices.ContainsFunc(term.MatchExpressions, loose) {
		return keys.InTerm(term)
	}
	if term.MatchExpressions = slices.DeleteFunc(slices.Clone(term.MatchExpressions), loose); len(term.MatchExpressions) == 0 {
		return zones.Any()
	}
	return keys.InTerm(term)
}

// hostRequirement returns the requirement that ties a term to named nodes, or nil.
func hostRequirement(view *cluster.View, term v1.NodeSelectorTerm) *v1.NodeSelectorRequirement {
	for i, r := range term.MatchFields {
		if r.Operator == v1.NodeSelectorOpIn {
			return &term.MatchFields[i]
		}
	}
	for i, r := range term.MatchExpressions {
		if r.Operator != v1.NodeSelectorOpIn || len(r.Values) == 0 || view.Keys.Has(r.Key) {
			continue
		}
		if node := view.Nodes.Get(r.Values[0]); IsHostKey(r.Key) || node != nil && node.Labels[r.Key] == node.Name {
			return &term.MatchExpressions[i]
		}
	}
	return nil
}

// IsHostKey reports whether a label key identifies a single node. It goes by the names that drivers of local disks
// use, such as kubernetes.io/hostname, topology.topolvm.io/node and openebs.io/nodename.
func IsHostKey(key string) bool {
	switch strings.ToLower(strings.ReplaceAll(path.Base(key), "-", "")) {
	case "hostname", "host", "node", "nodename", "nodeid":
		return strings.Contains(key, "/")
	default:
		return false
	}
}

func nodesOf(view *cluster.View, key, host string) []*v1.Node {
	if key != v1.LabelHostname {
		if node := view.Nodes.Get(host); node != nil {
			return []*v1.Node{node}
		}
		return view.Layout().Domains(key)[host]
	}
	return view.NodesWithHostname(host)
}

func someNodes(names []string) string {
	switch {
	case len(names) == 1:
		return "node " + names[0]
	case len(names) <= 3:
		return "nodes " + strings.Join(names, ", ")
	default:
		return fmt.Sprintf("nodes %s and %d more", strings.Join(names[:3], ", "), len(names)-3)
	}
}

// labelledZones returns the zones in a PV's zone labels, where "a__b" means zone a or zone b. Like the stock
// VolumeZone plugin, it ignores a label that does not parse.
func labelledZones(pv *v1.PersistentVolume) zones.Set {
	set := zones.Any()
	for _, key := range []string{v1.LabelTopologyZone, v1.LabelFailureDomainBetaZone} {
		if value, ok := pv.Labels[key]; ok {
			if names, err := volumehelpers.LabelZonesToSet(value); err == nil {
				set = set.Intersect(zones.Only(names.UnsortedList()...))
			}
		}
	}
	return set
}
