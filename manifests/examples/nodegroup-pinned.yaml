# For Cluster Autoscaler with one cloud group per zone.
#
# The autoscaler itself serves a pod of this pool whose disk is in a zone with no node.
# For a need that it cannot see, such as a spread over an empty zone, zonewise makes a
# placeholder pod that requires the zone. The autoscaler then grows that zone's cloud group.
# The group's last node in us-east-1a is marked against scale-down.
apiVersion: zonewise.dev/v1alpha1
kind: NodeGroup
metadata:
  name: db
spec:
  zones: [us-east-1a, us-east-1b, us-east-1c]
  labels: {pool: db}
  taints: [{key: dedicated, value: db, effect: NoSchedule}]
  allocatable: {cpu: "8", memory: 32Gi}
  maxNodes: 30
  keepZones: [us-east-1a]
