# Written by `make manifests`. Do not edit.
- op: add
  path: /spec/template/spec/initContainers/0/args/-
  value: --plugin=/etc/kube-extender/rules/rules.py
- op: add
  path: /spec/template/spec/initContainers/0/volumeMounts/-
  value:
    name: rules
    mountPath: /etc/kube-extender/rules
    readOnly: true
- op: add
  path: /spec/template/spec/volumes/-
  value:
    name: rules
    configMap:
      name: kube-extender-rules
