# Steering around an outage of us-east-1c.
#
# A disabled zone is Unavailable at once, and is never asked for a node. Pods that say Ignore
# leave it out of their spread, so all four run, two in each of the other zones.
apiVersion: zonewise.dev/v1alpha1
kind: NodeGroup
metadata:
  name: workers
spec:
  zones: [us-east-1a, us-east-1b, us-east-1c]
  disabledZones: [us-east-1c]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: web
spec:
  replicas: 4
  podManagementPolicy: Parallel
  selector: &web
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
      annotations: {zonewise.dev/when-zone-unavailable: Ignore}
    spec:
      schedulerName: zonewise
      topologySpreadConstraints:
        - {topologyKey: topology.kubernetes.io/zone, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, labelSelector: *web}
      containers:
        - {name: web, image: "registry.k8s.io/pause:3.10"}
