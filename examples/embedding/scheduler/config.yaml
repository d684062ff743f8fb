apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: zonewise
    plugins:
      multiPoint:
        enabled:
          - name: VolumeTopology
          - {name: ZoneSpread, weight: 2}
          - {name: AttachLimit, weight: 2}
          - name: ZoneDemand
          - name: Quarantine
        # ZoneSpread and AttachLimit take their places.
        disabled:
          - name: PodTopologySpread
          - name: NodeVolumeLimits
      # Listed here, they run before DefaultPreemption.
      postFilter:
        enabled:
          - name: AttachLimit
          - name: ZoneDemand
