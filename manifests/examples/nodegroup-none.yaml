# For automation of your own.
#
# A waiting pod gets the annotation zonewise.dev/needed-zones, and zonewise orders nothing.
apiVersion: zonewise.dev/v1alpha1
kind: NodeGroup
metadata:
  name: metal
spec:
  zones: [us-east-1a, us-east-1b, us-east-1c]
  scaleUp:
    method: None
    timeout: 1h
