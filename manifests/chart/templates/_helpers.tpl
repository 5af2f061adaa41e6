{{/*
An object's metadata. Takes (list ROOT SUFFIX). Objects are named after the scheduler, not the
release, so Helm refuses a second release that would compete for the same pods.
*/}}
{{- define "kube-extender.clusterMetadata" -}}
{{- $name := (first .).Values.schedulerName -}}
metadata:
  name: {{ print $name (last .) | quote }}
  labels:
    {{- include "kube-extender.selector" (first .) | nindent 4 }}
{{- end }}

{{- define "kube-extender.metadata" -}}
{{ include "kube-extender.clusterMetadata" . }}
  namespace: {{ (first .).Release.Namespace | quote }}
{{- end }}

{{- define "kube-extender.selector" -}}
app.kubernetes.io/name: {{ .Values.schedulerName | quote }}
{{- end }}

{{/* Gives our account a role. Takes (list ROOT KIND SUFFIX). */}}
{{- define "kube-extender.binding" -}}
{{- $root := first . }}{{ $kind := index . 1 }}{{ $suffix := last . -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ include (eq $kind "Role" | ternary "kube-extender.metadata" "kube-extender.clusterMetadata") (list $root $suffix) }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ print $root.Values.schedulerName $suffix | quote }}
subjects:
- kind: ServiceAccount
  name: {{ $root.Values.schedulerName | quote }}
  namespace: {{ $root.Release.Namespace | quote }}
{{- end }}

{{/* Without a provider's suffix, such as -eks-a737599, which no image has. */}}
{{- define "kube-extender.schedulerTag" -}}
{{- .Values.scheduler.image.tag | default (regexFind `^v\d+\.\d+\.\d+` .Capabilities.KubeVersion.Version) }}
{{- end }}

{{/* The scheduler's minor version: the tag's, or the cluster's if the tag does not tell. */}}
{{- define "kube-extender.schedulerRelease" -}}
{{- $version := regexFind `^v?1\.\d+` .Values.scheduler.image.tag | default .Capabilities.KubeVersion.Version }}
{{- (semver $version).Minor }}
{{- end }}

{{/* The text of the KubeSchedulerConfiguration, which both containers read. */}}
{{- define "kube-extender.schedulerConfig" -}}
{{- if .Values.scheduler.config }}
  {{- include "kube-extender.checkOwnConfig" . }}
  {{- .Values.scheduler.config }}
{{- else }}
  {{- $release := include "kube-extender.schedulerRelease" . | int }}
  {{- $config := dict }}
  {{- $variant := and (eq .Values.mode "decide") .Values.placeAhead | ternary "ahead" .Values.mode }}
  {{- range get (.Files.Get "files/scheduler-configs.yaml" | fromYaml) $variant }}
    {{- if or (not $config) (ge $release (int .since)) }}{{ $config = .config }}{{ end }}
  {{- end }}
  {{- $profile := first $config.profiles }}
  {{- $_ := set $config.leaderElection "resourceName" .Values.schedulerName }}
  {{- $_ := set $profile "schedulerName" .Values.schedulerName }}
  {{- with .Values.scheduler.pluginConfig }}{{ $_ := set $profile "pluginConfig" . }}{{ end }}
  {{- toYaml $config }}{{ "\n" }}
{{- end }}
{{- end }}

{{- define "kube-extender.checkOwnConfig" -}}
{{- $name := .Values.schedulerName }}
{{- $config := fromYaml .Values.scheduler.config }}
{{- $ourUrl := "" }}
{{- range $config.extenders }}
  {{- if hasPrefix "http://127.0.0.1:8888" (toString .urlPrefix) }}{{ $ourUrl = .urlPrefix }}{{ end }}
{{- end }}
{{- $hasProfile := false }}
{{- range $config.profiles }}{{ $hasProfile = or $hasProfile (eq (toString .schedulerName) $name) }}{{ end }}
{{- $remedy := printf "give it the output of `extender scheduler-config --from FILE --mode %s --scheduler-name %s%s`" .Values.mode $name (.Values.placeAhead | ternary "" " --no-place-ahead") }}
{{- if $config.Error }}
  {{- fail (printf "scheduler.config is not a configuration (%s): with --set-file, %s" $config.Error $remedy) }}
{{- else if not $ourUrl }}
  {{- fail (print "scheduler.config does not call the extender: " $remedy) }}
{{- else if not $hasProfile }}
  {{- fail (printf "scheduler.config has no profile named %s: %s" $name $remedy) }}
{{- else if and (contains "/ahead" $ourUrl) (or (not .Values.placeAhead) (eq .Values.mode "advise")) }}
  {{- fail (print "scheduler.config places pods ahead, against the values mode and placeAhead: " $remedy) }}
{{- else if ($config.clientConnection | default dict).kubeconfig }}
  {{- fail "scheduler.config names a kubeconfig, which the pod does not have: remove clientConnection.kubeconfig" }}
{{- else if eq (toString ($config.leaderElection | default dict).leaderElect) "false" }}
  {{- fail "scheduler.config turns leader election off, so two pods would place the same pods: remove leaderElection.leaderElect" }}
{{- else if .Values.scheduler.pluginConfig }}
  {{- fail "scheduler.config replaces scheduler.pluginConfig: set only one" }}
{{- end }}
{{- end }}

{{/*
The ConfigMap's name holds a hash. A change rolls the pods, and no extender reloads a file that its
scheduler, which reads it only at start, has not seen.
*/}}
{{- define "kube-extender.schedulerConfigSuffix" -}}
-scheduler-{{ include "kube-extender.schedulerConfig" . | sha256sum | trunc 10 }}
{{- end }}

{{/* The rules, as JSON: {file name: text}. */}}
{{- define "kube-extender.ruleFiles" -}}
{{- $given := .Values.rules | default dict }}
{{- $files := dict }}
{{- range $name, $text := kindIs "string" $given | ternary (dict "rules" $given) $given }}
  {{- if and $text (contains `\ufffd` (toJson $text | replace `\\` "")) }}
    {{- fail (printf "the rules in %s are not UTF-8, which a ConfigMap needs: save the file as that" $name) }}
  {{- else if and $text (regexMatch `^\S+\.py$` $text) }}
    {{- fail (printf "the rules are the text %q, not that file: use --set-file in place of --set" $text) }}
  {{- else if $text }}
    {{- $_ := set $files (print (trimSuffix ".py" $name) ".py") $text }}
  {{- end }}
{{- end }}
{{- toJson $files }}
{{- end }}
