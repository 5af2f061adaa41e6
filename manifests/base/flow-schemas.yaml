# Written by `make manifests`. Do not edit.
# Otherwise renewals of the Lease queue behind our own Bindings, and a scheduler that renews late exits.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: "kube-extender-lease"
  labels:
    app.kubernetes.io/name: "kube-extender"
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 200
  distinguisherMethod: {type: ByUser}
  rules:
  - subjects:
    - kind: ServiceAccount
      serviceAccount: {"name":"kube-extender","namespace":"kube-extender"}
    resourceRules:
    - apiGroups: [coordination.k8s.io]
      resources: [leases]
      verbs: [get, create, update]
      namespaces: ["*"]
---
# Our other requests rank as the default scheduler's do.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: "kube-extender"
  labels:
    app.kubernetes.io/name: "kube-extender"
spec:
  priorityLevelConfiguration: {name: workload-high}
  matchingPrecedence: 800
  distinguisherMethod: {type: ByNamespace}
  rules:
  - subjects:
    - kind: ServiceAccount
      serviceAccount: {"name":"kube-extender","namespace":"kube-extender"}
    resourceRules:
    - apiGroups: ["*"]
      resources: ["*"]
      verbs: ["*"]
      namespaces: ["*"]
      clusterScope: true
