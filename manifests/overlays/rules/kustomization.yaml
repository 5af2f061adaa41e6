# Your rules, from a ConfigMap. Its name holds a hash, so applying a change rolls the pods.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../decide # or ../advise
- rbac.yaml # for rules that read live usage: leave it out if yours do not
configMapGenerator:
- name: kube-extender-rules
  namespace: kube-extender
  files: [rules.py]
patches:
- target: {kind: Deployment, name: kube-extender}
  path: patch.yaml
