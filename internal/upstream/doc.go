// Package upstream and its subpackages hold everything that overrides, wraps or copies a part of kube-scheduler. The one
// exception is the plugin ZoneSpread, which wraps stock PodTopologySpread, and scores by the same formula.
//
// seams_test.go lists the upstream code that each piece relies on, and fails by name when that code changes.
// docs/upgrading-kubernetes.md says what to do then.
package upstream
