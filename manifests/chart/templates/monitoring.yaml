{{- if .Values.monitoring.enabled }}
{{- $metadata := include "kube-extender.metadata" (list . "") | fromYaml }}
{{- $_ := merge $metadata.metadata.labels .Values.monitoring.labels -}}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ toYaml $metadata }}
spec:
  selector:
    matchLabels:
      {{- include "kube-extender.selector" . | nindent 6 }}
  podMetricsEndpoints:
  - port: metrics
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ toYaml $metadata }}
spec:
  {{- .Files.Get "files/alerts.yaml" | trim | nindent 2 }}
{{- end }}
