apiVersion: v1
kind: Namespace
metadata:
  name: kube-extender
  labels:
    app.kubernetes.io/name: kube-extender
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
