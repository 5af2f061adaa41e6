apiVersion: kubescheduler.config.k8s.io/v1
extenders:
- bindVerb: bind
  filterVerb: filter
  ignorable: false
  nodeCacheCapable: true
  preemptVerb: preempt
  prioritizeVerb: prioritize
  urlPrefix: http://127.0.0.1:8888
  weight: 1
kind: KubeSchedulerConfiguration
leaderElection:
  resourceName: kube-extender
percentageOfNodesToScore: 100
profiles:
- schedulerName: kube-extender
