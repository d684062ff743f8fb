# For one Auto Scaling group across zones. zonewise needs AWS credentials: see docs/install.md.
#
# For a pod whose disk is in a zone with no node, zonewise launches one instance
# of general-asg into that zone. Where AZRebalance would terminate another instance
# for that, it asks Cluster Autoscaler instead, as the method Walk does.
apiVersion: zonewise.dev/v1alpha1
kind: NodeGroup
metadata:
  name: general
spec:
  zones: [us-east-1a, us-east-1b, us-east-1c]
  labels: {pool: general}
  maxNodes: 30
  scaleUp:
    method: AWSLaunch
    autoScalingGroup: general-asg
