// Package e2e runs zonewise beside the real Karpenter, with its kwok provider,
// on a local control plane. Kubelets and disks are simulated. Its tests have
// the build tag e2e: run them with `make e2e`.
package e2e
