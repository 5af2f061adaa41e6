apiVersion: kubescheduler.config.k8s.io/v1
clientConnection:
  burst: 1000
  qps: 500
extenders:
- bindVerb: bind
  filterVerb: filter
  ignorable: false
  nodeCacheCapable: true
  urlPrefix: http://127.0.0.1:8888/ahead
kind: KubeSchedulerConfiguration
leaderElection:
  resourceName: kube-extender
parallelism: 1
percentageOfNodesToScore: 100
profiles:
- plugins:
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
  schedulerName: kube-extender
