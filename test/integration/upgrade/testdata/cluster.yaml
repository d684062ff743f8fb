# A dump of the nodes, pods and NodeGroups that the scheduler of commit b10c42f left when it was killed.
# Do not edit it to suit a newer release. Only what the API server chooses has been taken out: "uid" stands
# for the UID of an object further up, and "at" for a time, in seconds after the last node was created.
apiVersion: v1
kind: Node
metadata:
  labels: {kubernetes.io/hostname: b1, kubernetes.io/os: linux, pool: spread, topology.kubernetes.io/zone: b}
  name: b1
spec: {}
status:
  allocatable: {cpu: '8', memory: 32Gi, pods: '110'}
  capacity: {cpu: '8', memory: 32Gi, pods: '110'}
  conditions:
  - {lastHeartbeatTime: null, lastTransitionTime: "{{at -8}}", status: 'True', type: Ready}
---
apiVersion: v1
kind: Node
metadata:
  labels: {kubernetes.io/hostname: e1, kubernetes.io/os: linux, pool: refusing, topology.kubernetes.io/zone: e}
  name: e1
spec:
  taints:
  - {effect: NoSchedule, key: surprise}
status:
  allocatable: {cpu: '8', memory: 32Gi, pods: '110'}
  capacity: {cpu: '8', memory: 32Gi, pods: '110'}
  conditions:
  - {lastHeartbeatTime: null, lastTransitionTime: "{{at -3}}", status: 'True', type: Ready}
---
apiVersion: v1
kind: Node
metadata:
  labels: {kubernetes.io/hostname: e2, kubernetes.io/os: linux, pool: refusing, topology.kubernetes.io/zone: e}
  name: e2
spec:
  taints:
  - {effect: NoSchedule, key: surprise}
status:
  allocatable: {cpu: '8', memory: 32Gi, pods: '110'}
  capacity: {cpu: '8', memory: 32Gi, pods: '110'}
  conditions:
  - {lastHeartbeatTime: null, lastTransitionTime: "{{at -2}}", status: 'True', type: Ready}
---
apiVersion: v1
kind: Node
metadata:
  annotations: {cluster-autoscaler.kubernetes.io/scale-down-disabled: 'true', zonewise.dev/scale-down-mark: cluster-autoscaler.kubernetes.io/scale-down-disabled}
  labels: {kubernetes.io/hostname: f1, kubernetes.io/os: linux, pool: walk, topology.kubernetes.io/zone: f}
  name: f1
spec: {}
status:
  allocatable: {cpu: '8', memory: 32Gi, pods: '110'}
  capacity: {cpu: '8', memory: 32Gi, pods: '110'}
  conditions:
  - {lastHeartbeatTime: null, lastTransitionTime: "{{at 0}}", status: 'True', type: Ready}
---
apiVersion: v1
kind: Node
metadata:
  labels: {kubernetes.io/hostname: k1, kubernetes.io/os: linux, pool: karpenter, topology.kubernetes.io/zone: k, zonewise.dev/refused: 'true'}
  name: k1
spec: {}
status:
  allocatable: {cpu: '8', memory: 32Gi, pods: '110'}
  capacity: {cpu: '8', memory: 32Gi, pods: '110'}
  conditions:
  - {lastHeartbeatTime: null, lastTransitionTime: "{{at -8}}", status: 'True', type: Ready}
---
apiVersion: v1
kind: Node
metadata:
  annotations: {cluster-autoscaler.kubernetes.io/scale-down-disabled: 'true', zonewise.dev/scale-down-mark: cluster-autoscaler.kubernetes.io/scale-down-disabled}
  labels: {kubernetes.io/hostname: l1, kubernetes.io/os: linux, pool: idle, topology.kubernetes.io/zone: l}
  name: l1
spec: {}
status:
  allocatable: {cpu: '8', memory: 32Gi, pods: '110'}
  capacity: {cpu: '8', memory: 32Gi, pods: '110'}
  conditions:
  - {lastHeartbeatTime: null, lastTransitionTime: "{{at -8}}", status: 'True', type: Ready}
---
apiVersion: v1
kind: Node
metadata:
  annotations: {cluster-autoscaler.kubernetes.io/scale-down-disabled: 'true', zonewise.dev/scale-down-mark: cluster-autoscaler.kubernetes.io/scale-down-disabled}
  labels: {kubernetes.io/hostname: m1, kubernetes.io/os: linux, pool: idle, topology.kubernetes.io/zone: m}
  name: m1
spec: {}
status:
  allocatable: {cpu: '8', memory: 32Gi, pods: '110'}
  capacity: {cpu: '8', memory: 32Gi, pods: '110'}
  conditions:
  - {lastHeartbeatTime: null, lastTransitionTime: "{{at -8}}", status: 'True', type: Ready}
---
apiVersion: v1
kind: Pod
metadata:
  annotations: {zonewise.dev/needed-reason: VolumeZone, zonewise.dev/needed-zones: d}
  name: failed
  namespace: default
spec:
  containers:
  - image: pause
    imagePullPolicy: Always
    name: main
    resources:
      requests: {cpu: 100m, memory: 64Mi}
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
  dnsPolicy: ClusterFirst
  enableServiceLinks: true
  nodeSelector: {pool: failing}
  preemptionPolicy: PreemptLowerPriority
  priority: 0
  restartPolicy: Always
  schedulerName: zonewise
  securityContext: {}
  terminationGracePeriodSeconds: 0
  tolerations:
  - {effect: NoExecute, key: node.kubernetes.io/not-ready, operator: Exists, tolerationSeconds: 300}
  - {effect: NoExecute, key: node.kubernetes.io/unreachable, operator: Exists, tolerationSeconds: 300}
  volumes:
  - name: v0
    persistentVolumeClaim: {claimName: failed}
status:
  conditions:
  - {lastProbeTime: null, lastTransitionTime: "{{at 1}}", message: '0/7 nodes are available: the pod''s volumes need zone d, which has no node. preemption: 0/7 nodes are available: 7 Preemption is not helpful for scheduling.', observedGeneration: 1, reason: WaitingForNode, status: 'False', type: PodScheduled}
  phase: Pending
  qosClass: Burstable
---
apiVersion: v1
kind: Pod
metadata:
  annotations: {zonewise.dev/needed-reason: VolumeZone, zonewise.dev/needed-zones: j}
  name: launched
  namespace: default
spec:
  containers:
  - image: pause
    imagePullPolicy: Always
    name: main
    resources:
      requests: {cpu: 100m, memory: 64Mi}
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
  dnsPolicy: ClusterFirst
  enableServiceLinks: true
  nodeSelector: {pool: launch}
  preemptionPolicy: PreemptLowerPriority
  priority: 0
  restartPolicy: Always
  schedulerName: zonewise
  securityContext: {}
  terminationGracePeriodSeconds: 0
  tolerations:
  - {effect: NoExecute, key: node.kubernetes.io/not-ready, operator: Exists, tolerationSeconds: 300}
  - {effect: NoExecute, key: node.kubernetes.io/unreachable, operator: Exists, tolerationSeconds: 300}
  volumes:
  - name: v0
    persistentVolumeClaim: {claimName: launched}
status:
  conditions:
  - {lastProbeTime: null, lastTransitionTime: "{{at 1}}", message: '0/7 nodes are available: the pod''s volumes need zone j, which has no node. preemption: 0/7 nodes are available: 7 Preemption is not helpful for scheduling.', observedGeneration: 1, reason: WaitingForNode, status: 'False', type: PodScheduled}
  phase: Pending
  qosClass: Burstable
---
apiVersion: v1
kind: Pod
metadata:
  annotations: {zonewise.dev/needed-reason: VolumeLimit, zonewise.dev/needed-zones: k}
  name: limited
  namespace: default
spec:
  containers:
  - image: pause
    imagePullPolicy: Always
    name: main
    resources:
      requests: {cpu: 100m, memory: 64Mi}
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
  dnsPolicy: ClusterFirst
  enableServiceLinks: true
  nodeSelector: {pool: karpenter}
  preemptionPolicy: PreemptLowerPriority
  priority: 0
  restartPolicy: Always
  schedulerName: zonewise
  securityContext: {}
  terminationGracePeriodSeconds: 0
  tolerations:
  - {effect: NoExecute, key: node.kubernetes.io/not-ready, operator: Exists, tolerationSeconds: 300}
  - {effect: NoExecute, key: node.kubernetes.io/unreachable, operator: Exists, tolerationSeconds: 300}
  volumes:
  - name: v0
    persistentVolumeClaim: {claimName: limited}
status:
  conditions:
  - {lastProbeTime: null, lastTransitionTime: "{{at 2}}", message: '0/7 nodes are available: 1 node(s) exceed max attached bytes, 6 node(s) didn''t satisfy plugin(s) [VolumeTopology]. preemption: 0/7 nodes are available: 1 No preemption victims found for incoming pod, 6 Preemption is not helpful for scheduling.', observedGeneration: 1, reason: WaitingForNode, status: 'False', type: PodScheduled}
  phase: Pending
  qosClass: Burstable
---
apiVersion: v1
kind: Pod
metadata:
  annotations: {zonewise.dev/needed-reason: VolumeZone, zonewise.dev/needed-zones: a}
  name: ordered
  namespace: default
spec:
  containers:
  - image: pause
    imagePullPolicy: Always
    name: main
    resources:
      requests: {cpu: 100m, memory: 64Mi}
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
  dnsPolicy: ClusterFirst
  enableServiceLinks: true
  nodeSelector: {pool: pinned}
  preemptionPolicy: PreemptLowerPriority
  priority: 0
  restartPolicy: Always
  schedulerName: zonewise
  securityContext: {}
  terminationGracePeriodSeconds: 0
  tolerations:
  - {effect: NoExecute, key: node.kubernetes.io/not-ready, operator: Exists, tolerationSeconds: 300}
  - {effect: NoExecute, key: node.kubernetes.io/unreachable, operator: Exists, tolerationSeconds: 300}
  volumes:
  - name: v0
    persistentVolumeClaim: {claimName: ordered}
status:
  conditions:
  - {lastProbeTime: null, lastTransitionTime: "{{at 1}}", message: '0/7 nodes are available: the pod''s volumes need zone a, which has no node. preemption: 0/7 nodes are available: 7 Preemption is not helpful for scheduling.', observedGeneration: 1, reason: WaitingForNode, status: 'False', type: PodScheduled}
  phase: Pending
  qosClass: Burstable
---
apiVersion: v1
kind: Pod
metadata:
  annotations: {zonewise.dev/needed-reason: VolumeZone, zonewise.dev/needed-zones: e}
  name: refused
  namespace: default
spec:
  containers:
  - image: pause
    imagePullPolicy: Always
    name: main
    resources:
      requests: {cpu: 100m, memory: 64Mi}
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
  dnsPolicy: ClusterFirst
  enableServiceLinks: true
  nodeSelector: {pool: refusing}
  preemptionPolicy: PreemptLowerPriority
  priority: 0
  restartPolicy: Always
  schedulerName: zonewise
  securityContext: {}
  terminationGracePeriodSeconds: 0
  tolerations:
  - {effect: NoExecute, key: node.kubernetes.io/not-ready, operator: Exists, tolerationSeconds: 300}
  - {effect: NoExecute, key: node.kubernetes.io/unreachable, operator: Exists, tolerationSeconds: 300}
  volumes:
  - name: v0
    persistentVolumeClaim: {claimName: refused}
status:
  conditions:
  - {lastProbeTime: null, lastTransitionTime: "{{at -5}}", message: '0/7 nodes are available: 2 node(s) had untolerated taint(s), 5 node(s) didn''t satisfy plugin(s) [VolumeTopology]. preemption: 0/7 nodes are available: 7 Preemption is not helpful for scheduling.', observedGeneration: 1, reason: Unschedulable, status: 'False', type: PodScheduled}
  phase: Pending
  qosClass: Burstable
---
apiVersion: v1
kind: Pod
metadata:
  labels: {topology.kubernetes.io/zone: k}
  name: resident
  namespace: default
spec:
  containers:
  - image: pause
    imagePullPolicy: Always
    name: main
    resources:
      requests: {cpu: 100m, memory: 64Mi}
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
  dnsPolicy: ClusterFirst
  enableServiceLinks: true
  nodeName: k1
  nodeSelector: {pool: karpenter}
  preemptionPolicy: PreemptLowerPriority
  priority: 0
  restartPolicy: Always
  schedulerName: zonewise
  securityContext: {}
  terminationGracePeriodSeconds: 0
  tolerations:
  - {effect: NoExecute, key: node.kubernetes.io/not-ready, operator: Exists, tolerationSeconds: 300}
  - {effect: NoExecute, key: node.kubernetes.io/unreachable, operator: Exists, tolerationSeconds: 300}
  volumes:
  - name: v0
    persistentVolumeClaim: {claimName: resident}
status: {phase: Pending, qosClass: Burstable}
---
apiVersion: v1
kind: Pod
metadata:
  labels: {topology.kubernetes.io/zone: l}
  name: settled
  namespace: default
spec:
  containers:
  - image: pause
    imagePullPolicy: Always
    name: main
    resources:
      requests: {cpu: 100m, memory: 64Mi}
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
  dnsPolicy: ClusterFirst
  enableServiceLinks: true
  nodeName: l1
  nodeSelector: {pool: idle}
  preemptionPolicy: PreemptLowerPriority
  priority: 0
  restartPolicy: Always
  schedulerName: zonewise
  securityContext: {}
  terminationGracePeriodSeconds: 0
  tolerations:
  - {effect: NoExecute, key: node.kubernetes.io/not-ready, operator: Exists, tolerationSeconds: 300}
  - {effect: NoExecute, key: node.kubernetes.io/unreachable, operator: Exists, tolerationSeconds: 300}
  volumes:
  - name: v0
    persistentVolumeClaim: {claimName: settled}
status:
  conditions:
  - {lastProbeTime: null, lastTransitionTime: "{{at -5}}", status: 'True', type: PodScheduled}
  phase: Pending
  qosClass: Burstable
---
apiVersion: v1
kind: Pod
metadata:
  annotations: {zonewise.dev/needed-reason: VolumeZone, zonewise.dev/needed-zones: h}
  name: walking
  namespace: default
spec:
  containers:
  - image: pause
    imagePullPolicy: Always
    name: main
    resources:
      requests: {cpu: 100m, memory: 64Mi}
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
  dnsPolicy: ClusterFirst
  enableServiceLinks: true
  nodeSelector: {pool: walk}
  preemptionPolicy: PreemptLowerPriority
  priority: 0
  restartPolicy: Always
  schedulerName: zonewise
  securityContext: {}
  terminationGracePeriodSeconds: 0
  tolerations:
  - {effect: NoExecute, key: node.kubernetes.io/not-ready, operator: Exists, tolerationSeconds: 300}
  - {effect: NoExecute, key: node.kubernetes.io/unreachable, operator: Exists, tolerationSeconds: 300}
  volumes:
  - name: v0
    persistentVolumeClaim: {claimName: walking}
status:
  conditions:
  - {lastProbeTime: null, lastTransitionTime: "{{at -1}}", message: '0/6 nodes are available: the pod''s volumes need zone h, which has no node. preemption: 0/6 nodes are available: 6 Preemption is not helpful for scheduling.', observedGeneration: 1, reason: WaitingForNode, status: 'False', type: PodScheduled}
  phase: Pending
  qosClass: Burstable
---
apiVersion: v1
kind: Pod
metadata:
  labels: {app: web, topology.kubernetes.io/zone: b}
  name: web-0
  namespace: default
spec:
  containers:
  - image: pause
    imagePullPolicy: Always
    name: main
    resources:
      requests: {cpu: 100m, memory: 64Mi}
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
  dnsPolicy: ClusterFirst
  enableServiceLinks: true
  nodeName: b1
  nodeSelector: {pool: spread}
  preemptionPolicy: PreemptLowerPriority
  priority: 0
  restartPolicy: Always
  schedulerName: zonewise
  securityContext: {}
  terminationGracePeriodSeconds: 0
  tolerations:
  - {effect: NoExecute, key: node.kubernetes.io/not-ready, operator: Exists, tolerationSeconds: 300}
  - {effect: NoExecute, key: node.kubernetes.io/unreachable, operator: Exists, tolerationSeconds: 300}
  topologySpreadConstraints:
  - labelSelector:
      matchLabels: {app: web}
    maxSkew: 1
    topologyKey: topology.kubernetes.io/zone
    whenUnsatisfiable: DoNotSchedule
status: {phase: Pending, qosClass: Burstable}
---
apiVersion: v1
kind: Pod
metadata:
  annotations: {zonewise.dev/needed-reason: ZoneSpread, zonewise.dev/needed-zones: c}
  labels: {app: web}
  name: web-1
  namespace: default
spec:
  containers:
  - image: pause
    imagePullPolicy: Always
    name: main
    resources:
      requests: {cpu: 100m, memory: 64Mi}
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
  dnsPolicy: ClusterFirst
  enableServiceLinks: true
  nodeSelector: {pool: spread}
  preemptionPolicy: PreemptLowerPriority
  priority: 0
  restartPolicy: Always
  schedulerName: zonewise
  securityContext: {}
  terminationGracePeriodSeconds: 0
  tolerations:
  - {effect: NoExecute, key: node.kubernetes.io/not-ready, operator: Exists, tolerationSeconds: 300}
  - {effect: NoExecute, key: node.kubernetes.io/unreachable, operator: Exists, tolerationSeconds: 300}
  topologySpreadConstraints:
  - labelSelector:
      matchLabels: {app: web}
    maxSkew: 1
    topologyKey: topology.kubernetes.io/zone
    whenUnsatisfiable: DoNotSchedule
status:
  conditions:
  - {lastProbeTime: null, lastTransitionTime: "{{at 1}}", message: '0/7 nodes are available: 1 node(s) didn''t match pod topology spread constraints, 2 node(s) had untolerated taint(s), 4 node(s) didn''t match Pod''s node affinity/selector. preemption: 0/7 nodes are available: 1 No preemption victims found for incoming pod, 6 Preemption is not helpful for scheduling.', observedGeneration: 1, reason: WaitingForNode, status: 'False', type: PodScheduled}
  phase: Pending
  qosClass: Burstable
---
apiVersion: zonewise.dev/v1alpha1
kind: NodeGroup
metadata: {name: failing}
spec:
  labels: {pool: failing}
  scaleUp: {maxNodesPerHour: 20, method: Pinned, timeout: 1s}
  zones: [d]
status:
  conditions:
  - {lastTransitionTime: "{{at -5}}", message: '', observedGeneration: 1, reason: Ready, status: 'True', type: Ready}
  nodes: 0
  observedGeneration: 1
  requests:
  - {id: failing-w4rntq4w7mvw, namespace: default, orderedAt: "{{at 1}}", state: Open, zone: d}
  unavailableZones: d
  waitingPods: 1
  zones:
  - failures:
    - at: "{{at 2}}"
      message: pods have waited 1s for a usable node in zone d
      reason: Timeout
      size: {cpu: 100m, memory: 64Mi, storage: 10Gi}
    name: d
    nodes: 0
    state: Unavailable
    usableNodes: 0
    waitingPods: 1
    waitingSince: "{{at 1}}"
---
apiVersion: zonewise.dev/v1alpha1
kind: NodeGroup
metadata: {name: idle}
spec:
  keepZones: [m]
  labels: {pool: idle}
  scaleUp: {maxNodesPerHour: 20, method: Pinned, timeout: 15m}
  zones: [l, m]
status:
  conditions:
  - {lastTransitionTime: "{{at -5}}", message: '', observedGeneration: 1, reason: Ready, status: 'True', type: Ready}
  nodes: 2
  observedGeneration: 1
  waitingPods: 0
  zones:
  - {name: l, nodes: 1, state: Available, usableNodes: 1, waitingPods: 0}
  - {name: m, nodes: 1, state: Available, usableNodes: 1, waitingPods: 0}
---
apiVersion: zonewise.dev/v1alpha1
kind: NodeGroup
metadata: {name: karpenter}
spec:
  labels: {pool: karpenter}
  scaleUp: {maxNodesPerHour: 20, method: Karpenter, timeout: 15m}
  zones: [k]
status:
  conditions:
  - {lastTransitionTime: "{{at -5}}", message: '', observedGeneration: 1, reason: Ready, status: 'True', type: Ready}
  nodes: 1
  observedGeneration: 1
  requests:
  - {id: karpenter-wf2xbf2wllq4, namespace: default, orderedAt: "{{at 2}}", state: Open, zone: k}
  waitingPods: 1
  zones:
  - {name: k, nodes: 1, state: Available, usableNodes: 1, waitingPods: 1, waitingSince: "{{at 2}}"}
---
apiVersion: zonewise.dev/v1alpha1
kind: NodeGroup
metadata: {name: launch}
spec:
  labels: {pool: launch}
  scaleUp: {autoScalingGroup: launch-asg, maxNodesPerHour: 20, method: AWSLaunch, timeout: 15m}
  zones: [i, j]
status:
  conditions:
  - {lastTransitionTime: "{{at -5}}", message: '', observedGeneration: 1, reason: Ready, status: 'True', type: Ready}
  nodes: 0
  observedGeneration: 1
  requests:
  - {id: launch-6qtrjfhzh6qp, instance: i-00000000000000001, namespace: default, orderedAt: "{{at 2}}", state: Launched, zone: j}
  waitingPods: 1
  zones:
  - {name: i, nodes: 0, state: Available, usableNodes: 0, waitingPods: 0}
  - {name: j, nodes: 0, state: Available, usableNodes: 0, waitingPods: 1, waitingSince: "{{at 1}}"}
---
apiVersion: zonewise.dev/v1alpha1
kind: NodeGroup
metadata: {name: pinned}
spec:
  labels: {pool: pinned}
  scaleUp: {maxNodesPerHour: 20, method: Pinned, timeout: 15m}
  zones: [a]
status:
  conditions:
  - {lastTransitionTime: "{{at -5}}", message: '', observedGeneration: 1, reason: Ready, status: 'True', type: Ready}
  nodes: 0
  observedGeneration: 1
  requests:
  - {id: pinned-wzwjc6rvxfbp, namespace: default, orderedAt: "{{at 0}}", state: Open, zone: a}
  waitingPods: 1
  zones:
  - {name: a, nodes: 0, state: Available, usableNodes: 0, waitingPods: 1, waitingSince: "{{at 0}}"}
---
apiVersion: zonewise.dev/v1alpha1
kind: NodeGroup
metadata: {name: refusing}
spec:
  labels: {pool: refusing}
  scaleUp: {maxNodesPerHour: 20, method: Pinned, timeout: 15m}
  zones: [e]
status:
  conditions:
  - {lastTransitionTime: "{{at -5}}", message: '', observedGeneration: 1, reason: Ready, status: 'True', type: Ready}
  drift: ['node e1 has the taint surprise:NoSchedule, which is not in spec.taints']
  nodes: 2
  observedGeneration: 1
  refusals:
  - {last: 'on node e2, the pod does not tolerate the node''s taint surprise:NoSchedule', nodes: 2, pod: "{{uid `Pod/refused`}}"}
  requests:
  - {id: refusing-5v8vtnw8v6qs, namespace: default, node: e1, nodeUID: "{{uid `Node/e1`}}", orderedAt: "{{at -5}}", state: Delivered, zone: e}
  - {id: refusing-xvkcglbgk6gr, namespace: default, node: e2, nodeUID: "{{uid `Node/e2`}}", orderedAt: "{{at -3}}", state: Delivered, zone: e}
  waitingPods: 1
  zones:
  - {name: e, nodes: 2, state: Available, usableNodes: 2, waitingPods: 1}
---
apiVersion: zonewise.dev/v1alpha1
kind: NodeGroup
metadata: {name: spread}
spec:
  labels: {pool: spread}
  scaleUp: {maxNodesPerHour: 20, method: Pinned, timeout: 15m}
  zones: [b, c]
status:
  conditions:
  - {lastTransitionTime: "{{at -5}}", message: '', observedGeneration: 1, reason: Ready, status: 'True', type: Ready}
  nodes: 1
  observedGeneration: 1
  requests:
  - {id: spread-sbzptflpg7np, namespace: default, orderedAt: "{{at 1}}", state: Open, zone: c}
  waitingPods: 1
  zones:
  - {name: b, nodes: 1, state: Available, usableNodes: 1, waitingPods: 0}
  - {name: c, nodes: 0, state: Available, usableNodes: 0, waitingPods: 1, waitingSince: "{{at 1}}"}
---
apiVersion: zonewise.dev/v1alpha1
kind: NodeGroup
metadata: {name: walk}
spec:
  labels: {pool: walk}
  scaleUp: {maxNodesPerHour: 20, method: Walk, timeout: 15m}
  zones: [f, g, h]
status:
  conditions:
  - {lastTransitionTime: "{{at -5}}", message: '', observedGeneration: 1, reason: Ready, status: 'True', type: Ready}
  nodes: 1
  observedGeneration: 1
  requests:
  - {id: walk-ltk2rcmdjz9w, namespace: default, node: f1, nodeUID: "{{uid `Node/f1`}}", orderedAt: "{{at -1}}", state: Delivered, zone: h}
  - {id: walk-qjklbhxxhzkg, namespace: default, orderedAt: "{{at 0}}", state: Open, zone: h}
  waitingPods: 1
  zones:
  - {name: f, nodes: 1, state: Available, usableNodes: 1, waitingPods: 0}
  - {name: g, nodes: 0, state: Available, usableNodes: 0, waitingPods: 0}
  - name: h
    nodes: 0
    state: Available
    usableNodes: 0
    waitingPods: 1
    waitingSince: "{{at -1}}"
    walk:
      from: {f: 0, g: 0, h: 0}
      startedAt: "{{at -1}}"
      steps: 1
---
apiVersion: v1
kind: Pod
metadata:
  annotations: {zonewise.dev/shape: 9e307eea}
  labels: {zonewise.dev/placeholder: failing-w4rntq4w7mvw}
  name: failing-w4rntq4w7mvw-9e307eea
  namespace: zonewise-placeholders
  ownerReferences:
  - {apiVersion: zonewise.dev/v1alpha1, controller: true, kind: NodeGroup, name: failing, uid: "{{uid `NodeGroup/failing`}}"}
spec:
  affinity:
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
      - labelSelector:
          matchExpressions:
          - {key: zonewise.dev/placeholder, operator: Exists}
        topologyKey: kubernetes.io/hostname
  automountServiceAccountToken: false
  containers:
  - image: zonewise-placeholder
    imagePullPolicy: Always
    name: placeholder
    resources:
      requests: {cpu: 100m, memory: 64Mi}
    securityContext:
      allowPrivilegeEscalation: false
      capabilities:
        drop: [ALL]
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
  dnsPolicy: ClusterFirst
  enableServiceLinks: false
  nodeSelector: {pool: failing, topology.kubernetes.io/zone: d}
  preemptionPolicy: PreemptLowerPriority
  priority: 0
  restartPolicy: Always
  schedulerName: zonewise-placeholder
  securityContext:
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}
  terminationGracePeriodSeconds: 0
  tolerations:
  - {effect: NoExecute, key: node.kubernetes.io/not-ready, operator: Exists, tolerationSeconds: 300}
  - {effect: NoExecute, key: node.kubernetes.io/unreachable, operator: Exists, tolerationSeconds: 300}
status:
  conditions:
  - {lastProbeTime: null, lastTransitionTime: "{{at 2}}", message: stands for pods that need a node of NodeGroup failing in zone d, reason: Unschedulable, status: 'False', type: PodScheduled}
  phase: Pending
  qosClass: Burstable
---
apiVersion: v1
kind: Pod
metadata:
  annotations: {zonewise.dev/shape: 9718038a}
  labels: {zonewise.dev/placeholder: karpenter-wf2xbf2wllq4}
  name: karpenter-wf2xbf2wllq4-9718038a
  namespace: zonewise-placeholders
  ownerReferences:
  - {apiVersion: zonewise.dev/v1alpha1, controller: true, kind: NodeGroup, name: karpenter, uid: "{{uid `NodeGroup/karpenter`}}"}
spec:
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
        - matchExpressions:
          - {key: zonewise.dev/refused, operator: DoesNotExist}
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
      - labelSelector:
          matchExpressions:
          - {key: zonewise.dev/placeholder, operator: Exists}
        topologyKey: kubernetes.io/hostname
  automountServiceAccountToken: false
  containers:
  - image: zonewise-placeholder
    imagePullPolicy: Always
    name: placeholder
    resources:
      requests: {cpu: 100m, memory: 64Mi}
    securityContext:
      allowPrivilegeEscalation: false
      capabilities:
        drop: [ALL]
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
  dnsPolicy: ClusterFirst
  enableServiceLinks: false
  nodeSelector: {pool: karpenter, topology.kubernetes.io/zone: k}
  preemptionPolicy: PreemptLowerPriority
  priority: 0
  restartPolicy: Always
  schedulerName: zonewise-placeholder
  securityContext:
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}
  terminationGracePeriodSeconds: 0
  tolerations:
  - {effect: NoExecute, key: node.kubernetes.io/not-ready, operator: Exists, tolerationSeconds: 300}
  - {effect: NoExecute, key: node.kubernetes.io/unreachable, operator: Exists, tolerationSeconds: 300}
status:
  conditions:
  - {lastProbeTime: null, lastTransitionTime: "{{at 2}}", message: stands for pods that need a node of NodeGroup karpenter in zone k, reason: Unschedulable, status: 'False', type: PodScheduled}
  phase: Pending
  qosClass: Burstable
---
apiVersion: v1
kind: Pod
metadata:
  annotations: {zonewise.dev/shape: 8630b62e}
  labels: {zonewise.dev/placeholder: pinned-wzwjc6rvxfbp}
  name: pinned-wzwjc6rvxfbp-8630b62e
  namespace: zonewise-placeholders
  ownerReferences:
  - {apiVersion: zonewise.dev/v1alpha1, controller: true, kind: NodeGroup, name: pinned, uid: "{{uid `NodeGroup/pinned`}}"}
spec:
  affinity:
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
      - labelSelector:
          matchExpressions:
          - {key: zonewise.dev/placeholder, operator: Exists}
        topologyKey: kubernetes.io/hostname
  automountServiceAccountToken: false
  containers:
  - image: zonewise-placeholder
    imagePullPolicy: Always
    name: placeholder
    resources:
      requests: {cpu: 100m, memory: 64Mi}
    securityContext:
      allowPrivilegeEscalation: false
      capabilities:
        drop: [ALL]
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
  dnsPolicy: ClusterFirst
  enableServiceLinks: false
  nodeSelector: {pool: pinned, topology.kubernetes.io/zone: a}
  preemptionPolicy: PreemptLowerPriority
  priority: 0
  restartPolicy: Always
  schedulerName: zonewise-placeholder
  securityContext:
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}
  terminationGracePeriodSeconds: 0
  tolerations:
  - {effect: NoExecute, key: node.kubernetes.io/not-ready, operator: Exists, tolerationSeconds: 300}
  - {effect: NoExecute, key: node.kubernetes.io/unreachable, operator: Exists, tolerationSeconds: 300}
status:
  conditions:
  - {lastProbeTime: null, lastTransitionTime: "{{at 1}}", message: stands for pods that need a node of NodeGroup pinned in zone a, reason: Unschedulable, status: 'False', type: PodScheduled}
  phase: Pending
  qosClass: Burstable
---
apiVersion: v1
kind: Pod
metadata:
  annotations: {zonewise.dev/shape: 2b5c07a7}
  labels: {zonewise.dev/placeholder: spread-sbzptflpg7np}
  name: spread-sbzptflpg7np-2b5c07a7
  namespace: zonewise-placeholders
  ownerReferences:
  - {apiVersion: zonewise.dev/v1alpha1, controller: true, kind: NodeGroup, name: spread, uid: "{{uid `NodeGroup/spread`}}"}
spec:
  affinity:
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
      - labelSelector:
          matchExpressions:
          - {key: zonewise.dev/placeholder, operator: Exists}
        topologyKey: kubernetes.io/hostname
  automountServiceAccountToken: false
  containers:
  - image: zonewise-placeholder
    imagePullPolicy: Always
    name: placeholder
    resources:
      requests: {cpu: 100m, memory: 64Mi}
    securityContext:
      allowPrivilegeEscalation: false
      capabilities:
        drop: [ALL]
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
  dnsPolicy: ClusterFirst
  enableServiceLinks: false
  nodeSelector: {pool: spread, topology.kubernetes.io/zone: c}
  preemptionPolicy: PreemptLowerPriority
  priority: 0
  restartPolicy: Always
  schedulerName: zonewise-placeholder
  securityContext:
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}
  terminationGracePeriodSeconds: 0
  tolerations:
  - {effect: NoExecute, key: node.kubernetes.io/not-ready, operator: Exists, tolerationSeconds: 300}
  - {effect: NoExecute, key: node.kubernetes.io/unreachable, operator: Exists, tolerationSeconds: 300}
status:
  conditions:
  - {lastProbeTime: null, lastTransitionTime: "{{at 2}}", message: stands for pods that need a node of NodeGroup spread in zone c, reason: Unschedulable, status: 'False', type: PodScheduled}
  phase: Pending
  qosClass: Burstable
---
apiVersion: v1
kind: Pod
metadata:
  annotations: {zonewise.dev/shape: 95d63445}
  labels: {zonewise.dev/placeholder: walk-qjklbhxxhzkg}
  name: walk-qjklbhxxhzkg-3fffb2a7
  namespace: zonewise-placeholders
  ownerReferences:
  - {apiVersion: zonewise.dev/v1alpha1, controller: true, kind: NodeGroup, name: walk, uid: "{{uid `NodeGroup/walk`}}"}
spec:
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
        - matchExpressions:
          - key: kubernetes.io/hostname
            operator: NotIn
            values: [f1]
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
      - labelSelector:
          matchExpressions:
          - {key: zonewise.dev/placeholder, operator: Exists}
        topologyKey: kubernetes.io/hostname
  automountServiceAccountToken: false
  containers:
  - image: zonewise-placeholder
    imagePullPolicy: Always
    name: placeholder
    resources:
      requests: {cpu: 100m, memory: 64Mi}
    securityContext:
      allowPrivilegeEscalation: false
      capabilities:
        drop: [ALL]
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
  dnsPolicy: ClusterFirst
  enableServiceLinks: false
  nodeSelector: {pool: walk}
  preemptionPolicy: PreemptLowerPriority
  priority: 0
  restartPolicy: Always
  schedulerName: zonewise-placeholder
  securityContext:
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}
  terminationGracePeriodSeconds: 0
  tolerations:
  - {effect: NoExecute, key: node.kubernetes.io/not-ready, operator: Exists, tolerationSeconds: 300}
  - {effect: NoExecute, key: node.kubernetes.io/unreachable, operator: Exists, tolerationSeconds: 300}
status:
  conditions:
  - {lastProbeTime: null, lastTransitionTime: "{{at 1}}", message: stands for pods that need a node of NodeGroup walk in zone h, reason: Unschedulable, status: 'False', type: PodScheduled}
  phase: Pending
  qosClass: Burstable
