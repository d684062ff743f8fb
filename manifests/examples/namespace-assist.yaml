# Help for pods that stay with the default scheduler.
#
# When Cluster Autoscaler declines a pod of this namespace that waits for its disk's zone,
# a NodeGroup with the method Walk or AWSLaunch orders a node for it.
apiVersion: v1
kind: Namespace
metadata:
  name: legacy
  labels: {zonewise.dev/assist: "true"}
