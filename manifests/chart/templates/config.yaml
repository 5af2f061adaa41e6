{{- if eq .Values.schedulerName "default-scheduler" }}
{{- fail "schedulerName cannot be default-scheduler: to place its pods, set routing.allNamespaces" }}
{{- end -}}
apiVersion: v1
kind: ConfigMap
{{ include "kube-extender.metadata" (list . (include "kube-extender.schedulerConfigSuffix" .)) }}
data:
  config.yaml: {{ include "kube-extender.schedulerConfig" . | toJson }}
{{- with include "kube-extender.ruleFiles" . | fromJson }}
---
# The name is fixed: the extender reloads a changed file, and the pods keep running.
apiVersion: v1
kind: ConfigMap
{{ include "kube-extender.metadata" (list $ "-rules") }}
data: {{ toJson . }}
{{- end }}
