# For Kubernetes 1.21 and 1.22, in advise mode.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../../base
configMapGenerator:
- name: kube-extender-scheduler
  namespace: kube-extender
  files: [policy.json]
# With a Policy, kube-scheduler 1.22 can only be called default-scheduler.
images:
- {name: registry.k8s.io/kube-scheduler, newTag: v1.21.2}
patches:
- target: {kind: FlowSchema} # These releases have no flowcontrol.apiserver.k8s.io/v1.
  patch: "{$patch: delete, kind: FlowSchema, metadata: {name: any}}"
- target: {kind: Deployment, name: kube-extender}
  patch: |-
    - op: replace
      path: /spec/template/spec/containers/0/args/0
      value: --policy-config-file=/etc/kube-scheduler/policy.json
    - {op: test, path: /spec/template/spec/initContainers/0/args/4, value: --policy=/etc/kube-scheduler/config.yaml}
    - {op: replace, path: /spec/template/spec/initContainers/0/args/4, value: --policy=/etc/kube-scheduler/policy.json}
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --use-legacy-policy-config=true}
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --scheduler-name=kube-extender}
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --port=0}
    # These releases have no /readyz.
    - {op: replace, path: /spec/template/spec/containers/0/readinessProbe/httpGet/path, value: /healthz}
    # These releases have no sidecars, so a pause lets the scheduler stop first.
    - {op: remove, path: /spec/template/spec/initContainers/0/restartPolicy}
    - op: add
      path: /spec/template/spec/initContainers/0/lifecycle
      value: {preStop: {exec: {command: [sleep, "5"]}}}
    - {op: move, from: /spec/template/spec/initContainers/0, path: /spec/template/spec/containers/0}
    - {op: remove, path: /spec/template/spec/initContainers}
