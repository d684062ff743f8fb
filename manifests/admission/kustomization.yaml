# Opt-in by namespace, on Kubernetes 1.36 or later: kubectl apply -k manifests/admission
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - policy.yaml
