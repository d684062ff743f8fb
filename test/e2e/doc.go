// Package e2e runs zonewise beside the real Karpenter and the real Cluster Autoscaler,
// on a local control plane. The cloud, kubelets and disks are simulated. Its tests
// have the build tag e2e: run them with `make e2e`.
package e2e
