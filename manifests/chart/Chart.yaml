apiVersion: v2
name: zonewise
description: A second Kubernetes scheduler for pods with zonal disks on autoscaled nodes
type: application
# `make dist` replaces both with the release's version.
version: 0.0.0-dev
appVersion: dev
kubeVersion: ">=1.34.0-0"
keywords: [scheduler, zones, volumes, autoscaling]
