# Apply an overlay, not this: each adds the scheduler's configuration.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- namespace.yaml
- rbac.yaml
- availability.yaml
- flow-schemas.yaml
- deployment.yaml
configurations:
- namespace-fields.yaml
