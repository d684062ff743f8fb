# What each volume of a class costs the node that it is on.
#
# Each takes two attachment slots and 256Mi of memory, beside its pod's requests. A node with
# three slots therefore carries one such volume, and the next pod is told what it lacks.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: heavy
  annotations:
    zonewise.dev/node-resources: |
      - {name: attachable-volumes-aws-ebs, quantity: 2}
      - {name: memory, quantity: 256Mi}
provisioner: ebs.csi.aws.com
volumeBindingMode: WaitForFirstConsumer
