// Package upstream and its subpackages hold everything that overrides, wraps or copies a part of kube-scheduler. The
// rest of zonewise uses only the scheduler framework's public interfaces.
//
// seams_test.go lists the upstream code that each piece relies on, and fails by name when that code changes.
// docs/upgrading-kubernetes.md says what to do then.
package upstream
