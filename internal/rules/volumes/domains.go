package volumes

import (
	v1 "k8s.io/api/core/v1"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/rules/zones"
)

// Confined returns the values of a zone key that all the pod's disks allow. See Volume.Confined for which disks count.
func (l List) Confined(view *cluster.View, key string) zones.Set {
	set := zones.Any()
	for i := range l {
		set = set.Intersect(l[i].Confined(view, key))
	}
	return set
}

// Provisionable returns the values of a zone key in which the classes of the pod's unbound claims can provide disks.
// A class with no provisioner restricts nothing, because a free PV may be added anywhere at any time.
func (l List) Provisionable(view *cluster.View, key string) zones.Set {
	set := zones.Any()
	for i := range l {
		if l[i].Provisions() {
			set = set.Intersect(valuesInTerms(view, key, l[i].Terms))
		}
	}
	return set
}

// Confined returns the values that a node can have for a zone key, if it is to attach the claim's disk. A disk counts
// once it is bound, is being provisioned for a node, or names the claim in its claimRef. Until then, every value is
// allowed.
func (v *Volume) Confined(view *cluster.View, key string) zones.Set {
	if v.PV != nil {
		return valuesInTerms(view, key, v.Terms).Intersect(translate(view, v1.LabelTopologyZone, key, labelledZones(v.PV)))
	}
	if v.SelectedNode() != "" {
		return valuesInTerms(view, key, v.Terms)
	}
	if len(v.Candidates) > 0 && v.Candidates[0].Spec.ClaimRef != nil {
		return valuesInTerms(view, key, cluster.AffinityOf(v.Candidates[0]))
	}
	return zones.Any()
}

// valuesInTerms returns the values of a zone key that a node which matches one of the terms can have.
func valuesInTerms(view *cluster.View, key string, terms []v1.NodeSelectorTerm) zones.Set {
	if len(terms) == 0 {
		return zones.Any()
	}
	set := zones.Only()
	for _, term := range terms {
		r := hostRequirement(view, term)
		if r == nil {
			set = set.Union(valuesInTerm(view, key, term))
			continue
		}
		for _, host := range r.Values {
			nodes := nodesOf(view, r.Key, host)
			if len(nodes) == 0 {
				set = set.Union(valuesInTerm(view, key, term))
			}
			for _, node := range nodes {
				set = set.Union(zones.Only(node.Labels[key]))
			}
		}
	}
	return withoutNonZonal(view, set)
}

// valuesInTerm returns the values of a zone key that the term's requirements on where a node is allow.
func valuesInTerm(view *cluster.View, key string, term v1.NodeSelectorTerm) zones.Set {
	if len(term.MatchExpressions) == 0 {
		return view.Keys.InTerm(term)
	}
	set := zones.Any()
	for _, r := range term.MatchExpressions {
		switch {
		case r.Operator == v1.NodeSelectorOpIn && view.Keys.Locates(r.Key):
			set = set.Intersect(translate(view, r.Key, key, zones.Only(r.Values...)))
		case r.Operator == v1.NodeSelectorOpNotIn && view.Keys.Has(r.Key):
			set = set.Intersect(zones.AllBut(r.Values...))
		}
	}
	return set
}
