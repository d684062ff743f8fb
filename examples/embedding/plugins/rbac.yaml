# What the plugins need beyond the roles system:kube-scheduler and system:volume-scheduler.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: zonewise-plugins
rules:
  - apiGroups: [zonewise.dev]
    resources: [nodegroups, volumelimits]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list, watch]
