{{- $routing := .Values.routing }}
{{- if or $routing.namespaces $routing.allNamespaces }}
{{- if and $routing.namespaces $routing.allNamespaces }}
  {{- fail "set routing.namespaces or routing.allNamespaces, not both" }}
{{- end }}
{{- $apis := .Capabilities.APIVersions }}
{{- $version := "" }}
{{- range list "v1alpha1" "v1beta1" "v1" }}
  {{- if $apis.Has (printf "admissionregistration.k8s.io/%s/MutatingAdmissionPolicy" .) }}{{ $version = . }}{{ end }}
{{- end }}
{{- /* `helm template` asks no cluster, and so knows no kinds at all. */}}
{{- if and (not $version) ($apis.Has "apps/v1/Deployment") }}
  {{- fail "routing needs MutatingAdmissionPolicy, which this cluster does not serve. It is on by default from Kubernetes 1.36: for earlier releases, see docs/deploy.md" }}
{{- end }}
{{- $version = $version | default (semverCompare ">=1.36.0-0" .Capabilities.KubeVersion.Version | ternary "v1" "v1beta1") -}}
apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: MutatingAdmissionPolicy
{{ include "kube-extender.clusterMetadata" (list . "") }}
spec:
  failurePolicy: Fail
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    {{- if or $routing.namespaces $routing.except }}
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: {{ if $routing.namespaces }}In{{ else }}NotIn{{ end }}
        values: {{ $routing.namespaces | default $routing.except | toJson }}
    {{- end }}
    objectSelector:
      matchExpressions:
      - {key: kube-extender.io/route, operator: NotIn, values: ["false"]}
  matchConditions:
  - name: names-no-other-scheduler
    expression: object.spec.schedulerName == "default-scheduler"
  - name: has-no-node-yet
    expression: object.spec.?nodeName.orValue("") == ""
  # Our own pods may be waiting for these: a network plugin, or an autoscaler.
  - name: is-not-critical-to-the-cluster
    expression: '!object.spec.?priorityClassName.orValue("").startsWith("system-")'
  mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: '[JSONPatch{op: "add", path: "/spec/schedulerName", value: {{ .Values.schedulerName | quote }}}]'
---
apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: MutatingAdmissionPolicyBinding
{{ include "kube-extender.clusterMetadata" (list . "") }}
spec:
  policyName: {{ .Values.schedulerName | quote }}
{{- end }}
