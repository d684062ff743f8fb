package cluster

import v1 "k8s.io/api/core/v1"

// Repels reports whether the taint keeps pods off a node.
func Repels(taint *v1.Taint) bool {
	return taint.Effect == v1.TaintEffectNoSchedule || taint.Effect == v1.TaintEffectNoExecute
}

// SameTaint reports whether two taints have the same key, value and effect.
func SameTaint(a, b v1.Taint) bool { return a.MatchTaint(&b) && a.Value == b.Value }
