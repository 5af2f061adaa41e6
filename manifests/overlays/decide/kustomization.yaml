apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../../base
configMapGenerator:
- name: kube-extender-scheduler
  namespace: kube-extender
  files: [config.yaml]
patches:
- target: {kind: Deployment, name: kube-extender}
  path: patch.yaml
