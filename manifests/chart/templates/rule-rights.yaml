{{- with .Values.ruleRights -}}
# What your rules read.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "kube-extender.clusterMetadata" (list $ "-rules") }}
rules:
{{ toYaml . }}
---
{{ include "kube-extender.binding" (list $ "ClusterRole" "-rules") }}
{{- end }}
