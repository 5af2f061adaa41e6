# A field that kustomize's `namespace:` would otherwise leave behind.
namespace:
- kind: FlowSchema
  path: spec/rules/subjects/serviceAccount/namespace
