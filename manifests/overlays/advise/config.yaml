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
