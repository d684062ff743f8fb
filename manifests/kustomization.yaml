# The plain install: kubectl apply -k manifests
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - crds/zonewise.dev_nodegroups.yaml
  - crds/zonewise.dev_volumelimits.yaml
  - namespace.yaml
  - zonewise.yaml
# No image is published. Push your own with `make push`, and name it here.
images:
  - name: localhost/zonewise-scheduler
    newName: localhost/zonewise-scheduler
    newTag: dev
