package fit

// IsByPlacement reports whether the node's taints or labels are in the way, so that no amount of room there would help.
func (r Refusal) IsByPlacement() bool { return r.rule == taintRule || r.rule == affinityRule }
