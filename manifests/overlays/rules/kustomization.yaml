# Your rules, from a ConfigMap. Its name is fixed: the extender reloads a change, and the pods stay.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../decide # or ../advise
- rbac.yaml # for rules that read live usage: leave it out if yours do not
configMapGenerator:
- name: kube-extender-rules
  namespace: kube-extender
  files: [rules.py]
  options: {disableNameSuffixHash: true}
patches:
- target: {kind: Deployment, name: kube-extender}
  path: patch.yaml
