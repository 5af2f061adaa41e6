# Written by `make manifests`. Do not edit.
# Pairs of kube-scheduler and extender. The scheduler's Lease picks the pair that works.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "kube-extender"
  labels:
    app.kubernetes.io/name: "kube-extender"
  namespace: "kube-extender"
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: "kube-extender"
  template:
    metadata:
      labels:
        app.kubernetes.io/name: "kube-extender"
        kube-extender.io/route: "false"
    spec:
      schedulerName: default-scheduler # never our own: nothing could place the first replica
      serviceAccountName: "kube-extender"
      priorityClassName: "kube-extender"
      enableServiceLinks: false # a Service named extender would set EXTENDER_PORT
      terminationGracePeriodSeconds: 40 # the extender finishes its binds within 25
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            podAffinityTerm:
              topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: "kube-extender"
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      initContainers:
      # A sidecar: the scheduler starts once this has synced, and stops before this does.
      - name: extender
        restartPolicy: Always
        image: kube-extender:0.2.0
        imagePullPolicy: IfNotPresent
        args:
        - serve
        - --port=8888 # on loopback, for the scheduler alone
        - --metrics-host=$(POD_IP)
        - --metrics-port=8889
        - --policy=/etc/kube-scheduler/config.yaml # the scheduler's own file
        - --scheduler-name=kube-extender
        env:
        - name: POD_IP
          valueFrom:
            fieldRef: {fieldPath: status.podIP}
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
          limits:
            memory: 2Gi
          requests:
            cpu: 250m
            memory: 256Mi
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: scheduler-config, mountPath: /etc/kube-scheduler, readOnly: true}
      containers:
      - name: kube-scheduler
        image: registry.k8s.io/kube-scheduler:v1.34.3
        command: [kube-scheduler]
        args:
        - --config=/etc/kube-scheduler/config.yaml
        - --leader-elect-resource-namespace=$(POD_NAMESPACE)
        - --leader-elect-resource-name=kube-extender
        - --bind-address=$(POD_IP)
        - --secure-port=10259
        - --authentication-skip-lookup=true # tokens only, so it needs nothing from kube-system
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
          httpGet: {path: /readyz, port: 10259, scheme: HTTPS}
          periodSeconds: 5
          timeoutSeconds: 3
        resources:
          limits:
            memory: 4Gi
          requests:
            cpu: 100m
            memory: 256Mi
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: scheduler-config, mountPath: /etc/kube-scheduler, readOnly: true}
      volumes:
      - name: scheduler-config
        configMap: {name: kube-extender-scheduler}
