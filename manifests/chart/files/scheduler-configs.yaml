# Written by `make manifests`. Do not edit.
advise:
- since: 29
  config:
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    leaderElection:
      resourceName: kube-extender
    percentageOfNodesToScore: 100
    profiles:
    - schedulerName: kube-extender
    extenders:
    - urlPrefix: http://127.0.0.1:8888
      filterVerb: filter
      prioritizeVerb: prioritize
      weight: 1
      preemptVerb: preempt
      bindVerb: bind
      nodeCacheCapable: true
      ignorable: false
decide:
- since: 29
  config:
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    clientConnection:
      qps: 500
      burst: 1000
    leaderElection:
      resourceName: kube-extender
    percentageOfNodesToScore: 100
    parallelism: 1
    profiles:
    - schedulerName: kube-extender
      plugins:
        multiPoint:
          disabled:
          - name: NodeUnschedulable
          - name: NodeName
          - name: TaintToleration
          - name: NodeAffinity
          - name: NodePorts
          - name: NodeResourcesFit
          - name: VolumeRestrictions
          - name: NodeVolumeLimits
          - name: EBSLimits
          - name: GCEPDLimits
          - name: AzureDiskLimits
          - name: VolumeZone
          - name: PodTopologySpread
          - name: InterPodAffinity
          - name: DefaultPreemption
          - name: NodeResourcesBalancedAllocation
          - name: ImageLocality
    extenders:
    - urlPrefix: http://127.0.0.1:8888/decide
      filterVerb: filter
      bindVerb: bind
      nodeCacheCapable: true
      ignorable: false
- since: 32
  config:
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    clientConnection:
      qps: 500
      burst: 1000
    leaderElection:
      resourceName: kube-extender
    percentageOfNodesToScore: 100
    parallelism: 1
    profiles:
    - schedulerName: kube-extender
      plugins:
        multiPoint:
          disabled:
          - name: NodeUnschedulable
          - name: NodeName
          - name: TaintToleration
          - name: NodeAffinity
          - name: NodePorts
          - name: NodeResourcesFit
          - name: VolumeRestrictions
          - name: NodeVolumeLimits
          - name: VolumeZone
          - name: PodTopologySpread
          - name: InterPodAffinity
          - name: DefaultPreemption
          - name: NodeResourcesBalancedAllocation
          - name: ImageLocality
    extenders:
    - urlPrefix: http://127.0.0.1:8888/decide
      filterVerb: filter
      bindVerb: bind
      nodeCacheCapable: true
      ignorable: false
ahead:
- since: 29
  config:
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    clientConnection:
      qps: 500
      burst: 1000
    leaderElection:
      resourceName: kube-extender
    percentageOfNodesToScore: 100
    parallelism: 1
    profiles:
    - schedulerName: kube-extender
      plugins:
        multiPoint:
          disabled:
          - name: NodeUnschedulable
          - name: NodeName
          - name: TaintToleration
          - name: NodeAffinity
          - name: NodePorts
          - name: NodeResourcesFit
          - name: VolumeRestrictions
          - name: NodeVolumeLimits
          - name: EBSLimits
          - name: GCEPDLimits
          - name: AzureDiskLimits
          - name: VolumeZone
          - name: PodTopologySpread
          - name: InterPodAffinity
          - name: DefaultPreemption
          - name: NodeResourcesBalancedAllocation
          - name: ImageLocality
    extenders:
    - urlPrefix: http://127.0.0.1:8888/ahead
      filterVerb: filter
      bindVerb: bind
      nodeCacheCapable: true
      ignorable: false
- since: 32
  config:
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    clientConnection:
      qps: 500
      burst: 1000
    leaderElection:
      resourceName: kube-extender
    percentageOfNodesToScore: 100
    parallelism: 1
    profiles:
    - schedulerName: kube-extender
      plugins:
        multiPoint:
          disabled:
          - name: NodeUnschedulable
          - name: NodeName
          - name: TaintToleration
          - name: NodeAffinity
          - name: NodePorts
          - name: NodeResourcesFit
          - name: VolumeRestrictions
          - name: NodeVolumeLimits
          - name: VolumeZone
          - name: PodTopologySpread
          - name: InterPodAffinity
          - name: DefaultPreemption
          - name: NodeResourcesBalancedAllocation
          - name: ImageLocality
    extenders:
    - urlPrefix: http://127.0.0.1:8888/ahead
      filterVerb: filter
      bindVerb: bind
      nodeCacheCapable: true
      ignorable: false
