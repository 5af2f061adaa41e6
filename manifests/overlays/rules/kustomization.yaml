# Your rules, from a ConfigMap. Its name holds a hash, so applying a change rolls the pods.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../decide # or ../advise
- rbac.yaml
configMapGenerator:
- name: kube-extender-rules
  namespace: kube-extender
  files: [rules.py]
patches:
- target: {kind: Deployment, name: kube-extender}
  patch: |-
    - op: add
      path: /spec/template/spec/initContainers/0/args/-
      value: --plugin=/etc/kube-extender/rules/rules.py
    - op: add
      path: /spec/template/spec/initContainers/0/volumeMounts
      value: [{name: rules, mountPath: /etc/kube-extender/rules, readOnly: true}]
    - op: add
      path: /spec/template/spec/volumes/-
      value: {name: rules, configMap: {name: kube-extender-rules}}
