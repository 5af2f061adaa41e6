# The name that pods ask for in spec.schedulerName. Every object is named after it.
schedulerName: kube-extender

image:
  repository: kube-extender
  tag: "" # by default the chart's version
  pullPolicy: IfNotPresent
imagePullSecrets: []

# decide: the extender picks the node and preempts. advise: it adds to kube-scheduler's rules.
mode: decide
# In decide mode, a call about one pod also places the other pending pods, which speeds up a burst.
placeAhead: true

# Your rules: --set-file rules=FILE.py, or for several files, --set-file rules.NAME=FILE.py for each.
rules:

# Arguments and weights of rules, such as {LicenceSeats: {seats: 3}}.
arguments: {}

# RBAC rules for what your rules read, such as
# [{apiGroups: [metrics.k8s.io], resources: [nodes], verbs: [list]}].
ruleRights: []

# Sends new pods to this scheduler, with no change to their workloads.
routing:
  namespaces: []
  allNamespaces: false
  except: [kube-system, kube-public, kube-node-lease] # from allNamespaces

scheduler:
  image:
    repository: registry.k8s.io/kube-scheduler
    tag: "" # by default the cluster's version
  # The profile's pluginConfig, as in a KubeSchedulerConfiguration.
  pluginConfig: []
  # A whole KubeSchedulerConfiguration, in place of the chart's: give --set-file the output of
  # `extender scheduler-config --from FILE`. That command's options then choose the mode.
  config: ""
  extraArgs: []
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 4Gi}

extender:
  extraArgs: []
  env: []
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 2Gi}

# A PodMonitor and a PrometheusRule, for the Prometheus Operator.
monitoring:
  enabled: false
  labels: {} # those that your Prometheus selects by

# Gives our requests the API server priority of the default scheduler's.
flowSchemas:
  enabled: true

replicas: 2
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
podAnnotations: {}
podLabels: {}
