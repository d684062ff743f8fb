# Three replicas with disks, one in each zone, also when two of the zones have no node yet.
#
# One replica takes the existing node. The others wait while a node is ordered in each empty
# zone. Stock kube-scheduler would create all three disks in the one zone that it can see.
apiVersion: zonewise.dev/v1alpha1
kind: NodeGroup
metadata:
  name: workers
spec:
  zones: [us-east-1a, us-east-1b, us-east-1c]
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: zonal
provisioner: ebs.csi.aws.com
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: store
spec:
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: store}
  template:
    metadata:
      labels: {app: store}
    spec:
      schedulerName: zonewise
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          labelSelector:
            matchLabels: {app: store}
      containers:
        - name: store
          image: registry.k8s.io/pause:3.10
          resources:
            requests: {cpu: 100m, memory: 64Mi}
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        storageClassName: zonal
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
