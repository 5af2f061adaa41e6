# config.yaml is what this prints:
#   extender scheduler-config --mode decide --scheduler-name kube-extender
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
  # Otherwise the scheduler makes a logger for every node that it offers. See docs/performance.md.
  patch: |-
    - op: add
      path: /spec/template/spec/containers/0/args/-
      value: --feature-gates=ContextualLogging=false
