// Package version holds the release that both programs report. It imports nothing.
package version

// Version is set by the linker. It is apart from component-base's gitVersion,
// which the scheduler reads as the version of Kubernetes.
var Version = "dev"
