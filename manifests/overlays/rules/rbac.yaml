# Written by `make manifests`. Do not edit.
# What your rules read.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "kube-extender-rules"
  labels:
    app.kubernetes.io/name: "kube-extender"
rules:
- apiGroups:
  - metrics.k8s.io
  resources:
  - nodes
  - pods
  verbs:
  - get
  - list
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "kube-extender-rules"
  labels:
    app.kubernetes.io/name: "kube-extender"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "kube-extender-rules"
subjects:
- kind: ServiceAccount
  name: "kube-extender"
  namespace: "kube-extender"
