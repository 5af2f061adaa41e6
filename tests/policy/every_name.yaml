# Every rule name and argument that a kube-scheduler Policy has had. A comment gives the releases
# that know a name, out of 1.9, 1.16 and 1.22; without one, all three do.
kind: Policy
apiVersion: v1
predicates:
  - name: CheckNodeCondition # 1.9 1.16
  - name: CheckNodeDiskPressure # 1.9 1.16
  - name: CheckNodeMemoryPressure # 1.9 1.16
  - name: CheckNodePIDPressure # 1.16
  - name: CheckNodeUnschedulable # 1.16 1.22
  - name: CheckVolumeBinding
  - name: EvenPodsSpread # 1.16 1.22
  - name: GeneralPredicates
  - name: HostName
  - name: MatchInterPodAffinity
  - name: MatchNodeSelector
  - name: MaxAzureDiskVolumeCount
  - name: MaxCinderVolumeCount # 1.16 1.22
  - name: MaxCSIVolumeCountPred # 1.16 1.22
  - name: MaxEBSVolumeCount
  - name: MaxGCEPDVolumeCount
  - name: NoDiskConflict
  - name: NoVolumeNodeConflict # 1.7
  - name: NoVolumeZoneConflict
  - name: PodFitsHostPorts
  - name: PodFitsPorts
  - name: PodFitsResources
  - name: PodToleratesNodeNoExecuteTaints # in the source, but never selectable
  - name: PodToleratesNodeTaints
  - {name: SameRack, argument: {serviceAffinity: {labels: [rack]}}}
  - {name: HasRack, argument: {labelsPresence: {labels: [rack], presence: true}}}
  - {name: CheckServiceAffinity, argument: {serviceAffinity: {labels: [hall]}}}
  - {name: CheckNodeLabelPresence, argument: {labelsPresence: {labels: [retiring]}}}
priorities:
  - {name: BalancedResourceAllocation, weight: 2}
  - {name: EqualPriority, weight: 3}
  - {name: EvenPodsSpreadPriority, weight: 4} # 1.16 1.22
  - {name: ImageLocalityPriority, weight: 5}
  - {name: InterPodAffinityPriority, weight: 6}
  - {name: LeastRequestedPriority, weight: 7}
  - {name: MostRequestedPriority, weight: 8}
  - {name: NodeAffinityPriority, weight: 9}
  - {name: NodePreferAvoidPodsPriority, weight: 10000}
  - {name: RequestedToCapacityRatioPriority, weight: 10} # 1.16
  - {name: ResourceLimitsPriority, weight: 11} # behind a feature gate in 1.9 and 1.16
  - {name: SelectorSpreadPriority, weight: 12}
  - {name: ServiceSpreadingPriority, weight: 13}
  - {name: TaintTolerationPriority, weight: 14}
  - {name: SpreadOverRacks, weight: 15, argument: {serviceAntiAffinity: {label: rack}}}
  - {name: PreferSsd, weight: 16, argument: {labelPreference: {label: ssd, presence: true}}}
  - name: PackGpus # 1.16 1.22
    weight: 17
    argument:
      requestedToCapacityRatioArguments:
        shape: [{utilization: 0, score: 0}, {utilization: 100, score: 10}]
        resources: [{name: example.com/gpu, weight: 5}, {name: cpu, weight: 1}]
extenders:
  - urlPrefix: https://127.0.0.1:8888
    filterVerb: filter
    prioritizeVerb: prioritize
    preemptVerb: preempt
    bindVerb: bind
    weight: 1
    enableHttps: true
    tlsConfig: {insecure: true, serverName: extender}
    httpTimeout: 5000000000
    nodeCacheCapable: true
    managedResources: [{name: example.com/gpu, ignoredByScheduler: true}]
    ignorable: false
hardPodAffinitySymmetricWeight: 10
alwaysCheckAllPredicates: true
