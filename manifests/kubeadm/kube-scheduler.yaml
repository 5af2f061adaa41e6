# A kubeadm patch that adds the extender to the default scheduler's static pod. See docs/deploy.md.
spec:
  initContainers:
  # The pod is on the host's network, where anyone on the node can reach its loopback. So the two
  # containers share a key, made for each pod and kept in memory, and trust only its holder.
  - name: make-certificate
    image: kube-extender:0.2.0
    workingDir: /etc/kube-extender/tls
    command: [sh, -ec]
    args:
    - >
      openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 36500
      -subj /CN=kube-extender -addext subjectAltName=IP:127.0.0.1 -keyout tls.key -out tls.crt;
      cp tls.crt ca.crt
    securityContext: &root # Only root can read the scheduler's kubeconfig.
      runAsUser: 0
      allowPrivilegeEscalation: false
      capabilities: {drop: [ALL]}
    volumeMounts:
    - {name: tls, mountPath: /etc/kube-extender/tls}
  - name: extender
    restartPolicy: Always
    image: kube-extender:0.2.0
    args:
    - serve
    - --kubeconfig=/etc/kubernetes/scheduler.conf # A static pod has no service account.
    - --policy=/etc/kubernetes/extender/config.yaml # the scheduler's own file
    - --tls-cert-file=/etc/kube-extender/tls/tls.crt
    - --tls-key-file=/etc/kube-extender/tls/tls.key
    - --tls-client-ca-file=/etc/kube-extender/tls/ca.crt
    - --metrics-port=8889
    # - --plugin=/etc/kubernetes/extender/rules.py
    startupProbe:
      httpGet: {host: 127.0.0.1, port: 8889, path: /readyz}
      periodSeconds: 2
      timeoutSeconds: 2
      failureThreshold: 300
    livenessProbe:
      httpGet: {host: 127.0.0.1, port: 8889, path: /healthz}
      timeoutSeconds: 5
    resources:
      requests: {cpu: 250m, memory: 256Mi}
    securityContext: *root
    volumeMounts:
    - {name: kubeconfig, mountPath: /etc/kubernetes/scheduler.conf, readOnly: true}
    - {name: extender, mountPath: /etc/kubernetes/extender, readOnly: true}
    - {name: tls, mountPath: /etc/kube-extender/tls, readOnly: true}
  containers:
  - name: kube-scheduler
    args: [--config=/etc/kubernetes/extender/config.yaml]
    # The extender answers the liveness probe, so a scheduler without one frees the Lease at once.
    startupProbe: null
    livenessProbe:
      $patch: replace
      httpGet: {host: 127.0.0.1, port: 8889, path: /scheduler-livez}
      periodSeconds: 2
      timeoutSeconds: 3
      failureThreshold: 3
    volumeMounts:
    - {name: extender, mountPath: /etc/kubernetes/extender, readOnly: true}
    - {name: tls, mountPath: /etc/kube-extender/tls, readOnly: true}
  volumes:
  - name: extender
    hostPath: {path: /etc/kubernetes/extender, type: Directory}
  - name: tls
    emptyDir: {medium: Memory}
