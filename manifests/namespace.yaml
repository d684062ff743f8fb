# The scheduler's namespace. It is not in the chart, because Helm needs it before it can store a release.
apiVersion: v1
kind: Namespace
metadata:
  name: zonewise-system
  labels:
    app.kubernetes.io/name: zonewise
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
