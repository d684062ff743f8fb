# For Cluster Autoscaler with one cloud group across zones, with no cloud credentials.
#
# A pod whose disk is in a zone with no node gets a placeholder pod that names no zone and
# needs a new node. The cloud adds each node to its emptiest zone, so the zone is reached.
apiVersion: zonewise.dev/v1alpha1
kind: NodeGroup
metadata:
  name: general
spec:
  zones: [us-east-1a, us-east-1b, us-east-1c]
  labels: {pool: general}
  maxNodes: 12
  scaleUp:
    method: Walk
    maxNodesPerHour: 6
