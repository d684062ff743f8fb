groups:
- eligibleIn:
  - us-east-1a
  - us-east-1b
  - us-east-1c
  method: Pinned
  name: apps
- method: Pinned
  name: gpu
  whyNot: the pod does not tolerate its taint nvidia.com/gpu=present:NoSchedule
- eligibleIn:
  - us-east-1c
  method: Pinned
  name: spot
  unavailable:
    us-east-1c: no usable node came within 15m, 60s ago
neededZones:
- us-east-1c
nodes:
- answer: would break its spread or pod affinity there
  example: us-east-1a1
  nodes: 1
  zone: us-east-1a
- answer: would break its spread or pod affinity there
  example: us-east-1b1
  nodes: 1
  zone: us-east-1b
pod:
  kind: Pod
  name: db-2
  namespace: default
request:
  age: 2m
  group: apps
  id: apps-x7k2
  method: Pinned
  namespace: default
  orderedAt: "2026-03-01T11:58:00Z"
  placeholder: apps-x7k2-0c1d
  state: Open
  timeout: 15m
  zone: us-east-1c
scheduler: zonewise
spread:
- domains:
  - allowed: false
    name: us-east-1a
    replicas: 1
  - allowed: false
    name: us-east-1b
    replicas: 1
  - allowed: true
    name: us-east-1c
    replicas: 0
  key: topology.kubernetes.io/zone
  maxSkew: 1
  minDomains: 1
  selector: app=db
state: Waiting
volumes:
- claim: data-db-2
  class: gp3
  driver: ebs.csi.aws.com
  size: 10Gi
  where: any zone
why: 'It needs a node in zone us-east-1c: the spread constraint on topology.kubernetes.io/zone
  for "app=db" has maxSkew 1, and the replicas per zone are us-east-1a=1, us-east-1b=1,
  us-east-1c=0. There is no node there. A node in zone us-east-1c was ordered from
  NodeGroup apps 2m ago.'
