# A scheduler must outrank the pods that it places. GKE limits the system classes by a quota.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
{{ include "kube-extender.clusterMetadata" (list . "") }}
value: 1000000000
description: For the kube-extender scheduler's own pods.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "kube-extender.metadata" (list . "") }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "kube-extender.selector" . | nindent 6 }}
