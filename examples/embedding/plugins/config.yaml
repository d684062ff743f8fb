apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
leaderElection:
  resourceName: my-scheduler
profiles:
  - schedulerName: my-scheduler
    plugins:
      multiPoint:
        enabled:
          - name: VolumeTopology
          - {name: ZoneSpread, weight: 2}
          - {name: AttachLimit, weight: 2}
          - name: ZoneDemand
        # ZoneSpread and AttachLimit take their places.
        disabled:
          - name: PodTopologySpread
          - name: NodeVolumeLimits
      # Listed here, they run before DefaultPreemption.
      postFilter:
        enabled:
          - name: AttachLimit
          - name: ZoneDemand
