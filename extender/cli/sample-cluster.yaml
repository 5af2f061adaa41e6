# The cluster that `extender demo` schedules on. Pods without a nodeName are pending.
apiVersion: v1
kind: List
items:
- kind: Node
  apiVersion: v1
  metadata:
    name: east-1
    labels: {kubernetes.io/hostname: east-1, topology.kubernetes.io/zone: east}
  status:
    allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
- kind: Node
  apiVersion: v1
  metadata:
    name: east-2
    labels: {kubernetes.io/hostname: east-2, topology.kubernetes.io/zone: east, disk: ssd}
  status:
    allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
- kind: Node
  apiVersion: v1
  metadata:
    name: north-1
    labels: {kubernetes.io/hostname: north-1, topology.kubernetes.io/zone: north}
  status:
    allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
- kind: Node
  apiVersion: v1
  metadata:
    name: west-1
    labels: {kubernetes.io/hostname: west-1, topology.kubernetes.io/zone: west}
  status:
    allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
- kind: Node
  apiVersion: v1
  metadata:
    name: west-2
    labels: {kubernetes.io/hostname: west-2, topology.kubernetes.io/zone: west}
  spec: {unschedulable: true}
  status:
    allocatable: {cpu: "16", memory: 64Gi, pods: "110"}
- kind: Node
  apiVersion: v1
  metadata:
    name: west-gpu
    labels: {kubernetes.io/hostname: west-gpu, topology.kubernetes.io/zone: west}
  spec:
    taints: [{key: nvidia.com/gpu, effect: NoSchedule}]
  status:
    allocatable: {cpu: "16", memory: 64Gi, pods: "110", nvidia.com/gpu: "2"}
- kind: Pod
  apiVersion: v1
  metadata:
    name: ingress
  spec:
    nodeName: east-1
    containers:
    - {name: main, image: app, resources: {requests: {cpu: "2", memory: 2Gi}}}
- kind: Pod
  apiVersion: v1
  metadata:
    name: database
    labels: {app: database}
    annotations: {asks-for: "2 CPU, a node with disk=ssd"}
  spec:
    nodeSelector: {disk: ssd}
    containers:
    - {name: main, image: app, resources: {requests: {cpu: "2", memory: 8Gi}}}
- kind: Pod
  apiVersion: v1
  metadata:
    name: cache
    annotations: {asks-for: "the database's node"}
  spec:
    affinity:
      podAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
        - {labelSelector: {matchLabels: {app: database}}, topologyKey: kubernetes.io/hostname}
    containers:
    - {name: main, image: app, resources: {requests: {cpu: 500m, memory: 4Gi}}}
- kind: Pod
  apiVersion: v1
  metadata:
    name: web-1
    labels: {app: web}
    annotations: {asks-for: "1 CPU, spread over zones"}
  spec: &web
    topologySpreadConstraints:
    - labelSelector: {matchLabels: {app: web}}
      topologyKey: topology.kubernetes.io/zone
      maxSkew: 1
      whenUnsatisfiable: DoNotSchedule
    containers:
    - {name: main, image: app, resources: {requests: {cpu: "1", memory: 1Gi}}}
- kind: Pod
  apiVersion: v1
  metadata:
    name: web-2
    labels: {app: web}
    annotations: {asks-for: "1 CPU, spread over zones"}
  spec: *web
- kind: Pod
  apiVersion: v1
  metadata:
    name: web-3
    labels: {app: web}
    annotations: {asks-for: "1 CPU, spread over zones"}
  spec: *web
- kind: Pod
  apiVersion: v1
  metadata:
    name: trainer
    annotations: {asks-for: "1 GPU, tolerates its taint"}
  spec:
    tolerations: [{key: nvidia.com/gpu, operator: Exists}]
    containers:
    - {name: main, image: app, resources: {requests: {cpu: "4", nvidia.com/gpu: "1"}}}
- kind: Pod
  apiVersion: v1
  metadata:
    name: report
    annotations: {asks-for: "12 CPU"}
  spec:
    containers:
    - {name: main, image: app, resources: {requests: {cpu: "12", memory: 4Gi}}}
