# Apply an overlay, not this: each adds the scheduler's configuration.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
- pairs:
    app.kubernetes.io/name: kube-extender
resources:
- namespace.yaml
- rbac.yaml
- availability.yaml
- deployment.yaml
