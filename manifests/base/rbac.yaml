# Written by `make manifests`. Do not edit.
# A pod has one service account, so both containers hold every role. The built-in
# system:kube-scheduler role is not used: it could take over the default scheduler's Lease.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "kube-extender"
  labels:
    app.kubernetes.io/name: "kube-extender"
  namespace: "kube-extender"
---
# All that `extender serve` needs, wherever it runs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "kube-extender"
  labels:
    app.kubernetes.io/name: "kube-extender"
rules:
- apiGroups:
  - ""
  resources:
  - events
  - pods/binding
  verbs:
  - create
- apiGroups:
  - ""
  resources:
  - namespaces
  - nodes
  - persistentvolumeclaims
  - persistentvolumes
  - replicationcontrollers
  - services
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - delete
  - get
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - pods/status
  verbs:
  - patch
- apiGroups:
  - apps
  resources:
  - daemonsets
  - deployments
  - replicasets
  - statefulsets
  verbs:
  - list
  - watch
- apiGroups:
  - batch
  resources:
  - jobs
  verbs:
  - list
  - watch
- apiGroups:
  - policy
  resources:
  - poddisruptionbudgets
  verbs:
  - list
  - watch
- apiGroups:
  - resource.k8s.io
  resources:
  - deviceclasses
  verbs:
  - list
  - watch
- apiGroups:
  - scheduling.k8s.io
  resources:
  - podgroups
  verbs:
  - list
  - watch
- apiGroups:
  - scheduling.volcano.sh
  resources:
  - podgroups
  verbs:
  - list
  - watch
- apiGroups:
  - scheduling.x-k8s.io
  resources:
  - podgroups
  verbs:
  - list
  - watch
- apiGroups:
  - storage.k8s.io
  resources:
  - csidrivers
  - csinodes
  - csistoragecapacities
  - storageclasses
  - volumeattachments
  verbs:
  - list
  - watch
---
# What kube-scheduler needs on top of that.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "kube-extender-scheduler"
  labels:
    app.kubernetes.io/name: "kube-extender"
rules:
- apiGroups: ["", events.k8s.io] # the first, if it starts while the API server is away
  resources: [events]
  verbs: [create, patch]
# VolumeBinding.
- apiGroups: [""]
  resources: [persistentvolumeclaims, persistentvolumes]
  verbs: [update]
# DynamicResources.
- apiGroups: [resource.k8s.io]
  resources: [deviceclasses, devicetaintrules, resourceslices]
  verbs: [list, watch]
- apiGroups: [resource.k8s.io]
  resources: [resourceclaims]
  verbs: [create, delete, get, list, watch, patch, update]
- apiGroups: [resource.k8s.io]
  resources: [resourceclaims/binding, resourceclaims/status]
  verbs: [patch, update]
- apiGroups: [""]
  resources: [pods/finalizers]
  verbs: [update]
# With the GenericWorkload gate on, the scheduler does not start until it has listed these.
- apiGroups: [scheduling.k8s.io]
  resources: [compositepodgroups, podgroups, workloads]
  verbs: [list, watch]
- apiGroups: [scheduling.k8s.io]
  resources: [compositepodgroups/status, podgroups/status]
  verbs: [patch, update]
# To check who reads its /metrics.
- apiGroups: [authentication.k8s.io]
  resources: [tokenreviews]
  verbs: [create]
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "kube-extender"
  labels:
    app.kubernetes.io/name: "kube-extender"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "kube-extender"
subjects:
- kind: ServiceAccount
  name: "kube-extender"
  namespace: "kube-extender"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "kube-extender-scheduler"
  labels:
    app.kubernetes.io/name: "kube-extender"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "kube-extender-scheduler"
subjects:
- kind: ServiceAccount
  name: "kube-extender"
  namespace: "kube-extender"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "kube-extender-lease"
  labels:
    app.kubernetes.io/name: "kube-extender"
  namespace: "kube-extender"
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: ["kube-extender"]
  verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "kube-extender-lease"
  labels:
    app.kubernetes.io/name: "kube-extender"
  namespace: "kube-extender"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "kube-extender-lease"
subjects:
- kind: ServiceAccount
  name: "kube-extender"
  namespace: "kube-extender"
