# Written by `make manifests`. Do not edit.
- op: add
  path: /spec/template/spec/containers/0/args/-
  value: --feature-gates=ContextualLogging=false
