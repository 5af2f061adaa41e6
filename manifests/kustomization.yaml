# The default installation. See docs/deploy.md for the other overlays, and to set your image.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- overlays/decide
