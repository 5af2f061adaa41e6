# A pod has one service account, so both containers hold every role. The built-in
# system:kube-scheduler role is not used: it could take over the default scheduler's Lease.
apiVersion: v1
kind: ServiceAccount
{{ include "kube-extender.metadata" (list . "") }}
---
# All that `extender serve` needs, wherever it runs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "kube-extender.clusterMetadata" (list . "") }}
rules:
{{ .Files.Get "files/rights.yaml" | fromYamlArray | toYaml }}
---
{{ include "kube-extender.binding" (list . "ClusterRole" "") }}
---
# What kube-scheduler needs on top of that.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "kube-extender.clusterMetadata" (list . "-scheduler") }}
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
{{ include "kube-extender.binding" (list . "ClusterRole" "-scheduler") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "kube-extender.metadata" (list . "-lease") }}
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ .Values.schedulerName | quote }}]
  verbs: [get, update]
---
{{ include "kube-extender.binding" (list . "Role" "-lease") }}
