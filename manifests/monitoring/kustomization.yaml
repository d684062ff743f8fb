# For the Prometheus Operator and Grafana's dashboard sidecar: kubectl apply -k manifests/monitoring
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - monitoring.yaml
configMapGenerator:
  - name: zonewise-dashboard
    namespace: zonewise-system
    files: [zonewise.json=dashboard.json]
    options:
      disableNameSuffixHash: true
      labels: {app.kubernetes.io/name: zonewise, grafana_dashboard: "1"}
