# A file for `zonewise-scheduler --config`, not for kubectl.
#
# It serves two profiles. Pods of zonewise go to the emptiest node that can carry their
# volumes, and pods of zonewise-packed to the fullest.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: zonewise
    plugins: &plugins
      multiPoint:
        enabled: [{name: VolumeTopology}, {name: ZoneSpread, weight: 2}, {name: AttachLimit, weight: 2}, {name: ZoneDemand}]
        disabled: [{name: PodTopologySpread}, {name: NodeVolumeLimits}]
      # Listing them here puts them before preemption.
      postFilter:
        enabled: [{name: AttachLimit}, {name: ZoneDemand}]
  - schedulerName: zonewise-packed
    plugins: *plugins
    pluginConfig:
      - name: NodeResourcesFit
        args:
          scoringStrategy: {type: MostAllocated}
