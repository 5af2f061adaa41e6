{{- $name := .Values.schedulerName }}
{{- $ruleFiles := include "kube-extender.ruleFiles" . | fromJson -}}
# Pairs of kube-scheduler and extender. The scheduler's Lease picks the pair that works.
apiVersion: apps/v1
kind: Deployment
{{ include "kube-extender.metadata" (list . "") }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "kube-extender.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "kube-extender.selector" . | nindent 8 }}
        kube-extender.io/route: "false"
        {{- with omit .Values.podLabels "app.kubernetes.io/name" "kube-extender.io/route" }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      schedulerName: default-scheduler # never our own: nothing could place the first replica
      serviceAccountName: {{ $name | quote }}
      priorityClassName: {{ $name | quote }}
      enableServiceLinks: false # a Service named extender would set EXTENDER_PORT
      terminationGracePeriodSeconds: 40 # the extender finishes its binds within 25
      {{- range $field, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" }}
      {{- with $value }}
      {{ $field }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            podAffinityTerm:
              topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  {{- include "kube-extender.selector" . | nindent 18 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      initContainers:
      # A sidecar: the scheduler starts once this has synced, and stops before this does.
      - name: extender
        restartPolicy: Always
        image: {{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
        imagePullPolicy: {{ .Values.image.pullPolicy }}
        args:
        - serve
        - --port=8888 # on loopback, for the scheduler alone
        - --metrics-host=$(POD_IP)
        - --metrics-port=8889
        - --policy=/etc/kube-scheduler/config.yaml # the scheduler's own file
        {{- /* With several profiles, each pod gets the rules of its own. */}}
        {{- if eq (len (include "kube-extender.schedulerConfig" . | fromYaml).profiles) 1 }}
        - --scheduler-name={{ $name }}
        {{- end }}
        {{- range $file, $_ := $ruleFiles }}
        - --plugin=/etc/kube-extender/rules/{{ $file }}
        {{- end }}
        {{- range $rule, $arguments := .Values.arguments }}
        {{- range $argument, $value := $arguments }}
        {{- $text := kindIs "string" $value | ternary $value (toJson $value) }}
        {{- /* The kubelet would expand $(NAME), and reads $$ as $. */}}
        - {{ printf "--set=%s.%s=%s" $rule $argument $text | replace "$" "$$" | toJson }}
        {{- end }}
        {{- end }}
        {{- range .Values.extender.extraArgs }}
        - {{ toJson . }}
        {{- end }}
        env:
        - name: POD_IP
          valueFrom:
            fieldRef: {fieldPath: status.podIP}
        {{- with .Values.extender.env }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
        ports:
        - {name: metrics, containerPort: 8889}
        startupProbe: # ten minutes for the first sync
          httpGet: {path: /readyz, port: 8889}
          periodSeconds: 2
          timeoutSeconds: 2
          failureThreshold: 300
        readinessProbe:
          httpGet: {path: /readyz, port: 8889}
          periodSeconds: 5
          timeoutSeconds: 3
        livenessProbe: # not /readyz: a stale cache recovers without a restart
          httpGet: {path: /healthz, port: 8889}
          periodSeconds: 10
          timeoutSeconds: 5
        resources:
          {{- toYaml .Values.extender.resources | nindent 10 }}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: scheduler-config, mountPath: /etc/kube-scheduler, readOnly: true}
        {{- if $ruleFiles }}
        - {name: rules, mountPath: /etc/kube-extender/rules, readOnly: true}
        {{- end }}
      containers:
      - name: kube-scheduler
        image: {{ .Values.scheduler.image.repository }}:{{ include "kube-extender.schedulerTag" . }}
        {{- with .Values.scheduler.image.pullPolicy }}
        imagePullPolicy: {{ . }}
        {{- end }}
        command: [kube-scheduler]
        args:
        - --config=/etc/kube-scheduler/config.yaml
        - --leader-elect-resource-namespace=$(POD_NAMESPACE)
        - --leader-elect-resource-name={{ $name }}
        - --bind-address=$(POD_IP)
        - --secure-port=10259
        - --authentication-skip-lookup=true # tokens only, so it needs nothing from kube-system
        {{- if eq .Values.mode "decide" }}
        # Otherwise it makes a logger for every node that it offers.
        - --feature-gates=ContextualLogging=false
        {{- end }}
        {{- range .Values.scheduler.extraArgs }}
        - {{ toJson . }}
        {{- end }}
        env:
        - name: POD_IP
          valueFrom:
            fieldRef: {fieldPath: status.podIP}
        - name: POD_NAMESPACE
          valueFrom:
            fieldRef: {fieldPath: metadata.namespace}
        ports:
        - {name: scheduler, containerPort: 10259}
        # The extender answers this, so that a scheduler without one is stopped and frees the Lease.
        # It fails for just long enough at this pace. Add no startup probe: a restarted scheduler
        # could hold the Lease for that long.
        livenessProbe:
          httpGet: {path: /scheduler-livez, port: 8889}
          periodSeconds: 2
          timeoutSeconds: 3
          failureThreshold: 3
        readinessProbe: # /healthz passes even while the scheduler cannot list what it needs
          {{- /* Before 1.31 there is nothing better. */}}
          {{- $path := ge (include "kube-extender.schedulerRelease" . | int) 31 | ternary "/readyz" "/healthz" }}
          httpGet: {path: {{ $path }}, port: 10259, scheme: HTTPS}
          periodSeconds: 5
          timeoutSeconds: 3
        resources:
          {{- toYaml .Values.scheduler.resources | nindent 10 }}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: scheduler-config, mountPath: /etc/kube-scheduler, readOnly: true}
      volumes:
      - name: scheduler-config
        configMap: {name: {{ $name }}{{ include "kube-extender.schedulerConfigSuffix" . }}}
      {{- if $ruleFiles }}
      - name: rules
        configMap: {name: {{ $name }}-rules}
      {{- end }}
