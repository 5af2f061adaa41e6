# Written by `make manifests`. Do not edit.
# A scheduler must outrank the pods that it places. GKE limits the system classes by a quota.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: "kube-extender"
  labels:
    app.kubernetes.io/name: "kube-extender"
value: 1000000000
description: For the kube-extender scheduler's own pods.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: "kube-extender"
  labels:
    app.kubernetes.io/name: "kube-extender"
  namespace: "kube-extender"
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: "kube-extender"
