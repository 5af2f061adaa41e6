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
    allocatable: {cpu: "16", memory: 64Gi, pods: "110", nvidia.com/gpu: "4"}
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
    name: web-1
    labels: {app: web}
    annotations: {asks-for: "zone spread"}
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
    annotations: {asks-for: "zone spread"}
  spec: *web
- kind: Pod
  apiVersion: v1
  metadata:
    name: web-3
    labels: {app: web}
    annotations: {asks-for: "zone spread"}
  spec: *web
- kind: Pod
  apiVersion: v1
  metadata:
    name: solver-1
    labels: {licence: solver}
    annotations: {asks-for: "a licence seat"}
  spec: &solver
    containers:
    - {name: main, image: app, resources: {requests: {cpu: "1", memory: 1Gi}}}
- kind: Pod
  apiVersion: v1
  metadata:
    name: solver-2
    labels: {licence: solver}
    annotations: {asks-for: "a licence seat"}
  spec: *solver
- kind: Pod
  apiVersion: v1
  metadata:
    name: solver-3
    labels: {licence: solver}
    annotations: {asks-for: "a licence seat"}
  spec: *solver
- kind: Pod
  apiVersion: v1
  metadata:
    name: train-1
    labels: {scheduling.x-k8s.io/pod-group: train}
    annotations: {asks-for: "a GPU, gang of 3", kube-extender.io/min-members: "3"}
  spec: &worker
    tolerations: [{key: nvidia.com/gpu, operator: Exists}]
    containers:
    - {name: main, image: app, resources: {requests: {cpu: "2", nvidia.com/gpu: "1"}}}
- kind: Pod
  apiVersion: v1
  metadata:
    name: train-2
    labels: {scheduling.x-k8s.io/pod-group: train}
    annotations: {asks-for: "a GPU, gang of 3", kube-extender.io/min-members: "3"}
  spec: *worker
- kind: Pod
  apiVersion: v1
  metadata:
    name: train-3
    labels: {scheduling.x-k8s.io/pod-group: train}
    annotations: {asks-for: "a GPU, gang of 3", kube-extender.io/min-members: "3"}
  spec: *worker
- kind: Pod
  apiVersion: v1
  metadata:
    name: tune-1
    labels: {scheduling.x-k8s.io/pod-group: tune}
    annotations: {asks-for: "a GPU, gang of 2", kube-extender.io/min-members: "2"}
  spec: *worker
- kind: Pod
  apiVersion: v1
  metadata:
    name: tune-2
    labels: {scheduling.x-k8s.io/pod-group: tune}
    annotations: {asks-for: "a GPU, gang of 2", kube-extender.io/min-members: "2"}
  spec: *worker
- kind: Pod
  apiVersion: v1
  metadata:
    name: report
    annotations: {asks-for: "12 CPU"}
  spec:
    containers:
    - {name: main, image: app, resources: {requests: {cpu: "12", memory: 4Gi}}}
