# For the Karpenter NodePool "default".
#
# Karpenter sees a disk's zone itself, so a pod that waits for one is told its zone
# and stays Unschedulable, with no placeholder pod. zonewise makes placeholders
# only for needs that Karpenter cannot see, such as a volume's cost.
apiVersion: zonewise.dev/v1alpha1
kind: NodeGroup
metadata:
  name: default
spec:
  zones: [us-east-1a, us-east-1b, us-east-1c]
  labels: {karpenter.sh/nodepool: default}
  scaleUp:
    method: Karpenter
