# For `promtool test rules`. Each alert fires when it should, and is quiet just before and after.
rule_files: [../../../manifests/monitoring/alerts.yaml]
tests:
  - name: a failover is quiet, and another scheduler's leader does not count
    interval: 1m
    input_series:
      - {series: 'leader_election_master_status{job="zonewise", instance="a"}', values: 1x4 0x30}
      - {series: 'leader_election_master_status{job="zonewise", instance="b"}', values: 0x5 1x4 0x30}
      - {series: 'leader_election_master_status{job="kube-scheduler"}', values: 1x30}
    alert_rule_test:
      - {alertname: ZonewiseNoLeader, eval_time: 5m}
      - {alertname: ZonewiseNoLeader, eval_time: 15m}
      - alertname: ZonewiseNoLeader
        eval_time: 16m
        exp_alerts: &no-leader
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No zonewise replica is leading, so its pods are not being scheduled."}

  - name: nothing is scraped at all
    interval: 1m
    alert_rule_test:
      - {alertname: ZonewiseNoLeader, eval_time: 5m, exp_alerts: *no-leader}

  - name: one replica is down
    interval: 1m
    input_series:
      - {series: 'up{job="zonewise", instance="a"}', values: 1x20}
      - {series: 'up{job="zonewise", instance="b"}', values: 0x15 1x5}
    alert_rule_test:
      - {alertname: ZonewiseReplicaDown, eval_time: 14m}
      - alertname: ZonewiseReplicaDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: zonewise, instance: b}
            exp_annotations: {summary: The zonewise replica b cannot be scraped.}
      - {alertname: ZonewiseReplicaDown, eval_time: 16m}

  - name: the leader's rounds stop for a while, and the standby reports none
    interval: 1m
    input_series:
      - {series: 'zonewise_last_round_timestamp_seconds{job="zonewise", instance="a"}', values: 0+60x5 300x3 600+60x5}
      - {series: 'zonewise_last_round_timestamp_seconds{job="zonewise", instance="b"}', values: 0x15}
    alert_rule_test:
      - {alertname: ZonewiseControllerStalled, eval_time: 7m}
      - alertname: ZonewiseControllerStalled
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "The scale-up controller has finished no round, so zonewise orders no nodes."}
      - {alertname: ZonewiseControllerStalled, eval_time: 10m}

  - name: standbys alone are no stalled controller
    interval: 1m
    input_series:
      - {series: 'zonewise_last_round_timestamp_seconds{job="zonewise", instance="b"}', values: 0x10}
    alert_rule_test:
      - {alertname: ZonewiseControllerStalled, eval_time: 10m}

  - name: errors last
    interval: 1m
    input_series:
      - {series: 'scheduler_schedule_attempts_total{job="zonewise", result="error"}', values: 0+1x20 20x20}
      - {series: 'scheduler_schedule_attempts_total{job="zonewise", result="unschedulable"}', values: 0+9x40}
    alert_rule_test:
      - {alertname: ZonewiseSchedulingErrors, eval_time: 15m}
      - alertname: ZonewiseSchedulingErrors
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: Scheduling attempts keep ending in an error.}
      - {alertname: ZonewiseSchedulingErrors, eval_time: 30m}

  - name: pods wait across a failover, and a node arrives for others
    interval: 1m
    input_series:
      - {series: 'zonewise_waiting_pods{job="zonewise", instance="a", zone="c", reason="VolumeZone"}', values: 2x9 stale}
      - {series: 'zonewise_waiting_pods{job="zonewise", instance="b", zone="c", reason="VolumeZone"}', values: _x10 2x10 0}
      - {series: 'zonewise_waiting_pods{job="zonewise", instance="a", zone="b", reason="ZoneSpread"}', values: 1x4 0x20}
    alert_rule_test:
      - {alertname: ZonewisePodsWaiting, eval_time: 19m}
      - alertname: ZonewisePodsWaiting
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, zone: c, reason: VolumeZone}
            exp_annotations: {summary: Pods keep waiting for a node in c (VolumeZone).}
      - {alertname: ZonewisePodsWaiting, eval_time: 21m}

  - name: pods are blocked, and the standby reports none
    interval: 1m
    input_series:
      - {series: 'zonewise_blocked_pods{job="zonewise", instance="a"}', values: 3x10 0}
      - {series: 'zonewise_blocked_pods{job="zonewise", instance="b"}', values: 0x11}
    alert_rule_test:
      - {alertname: ZonewisePodsBlocked, eval_time: 9m}
      - alertname: ZonewisePodsBlocked
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: No new node would help 3 of the waiting pods.}
      - {alertname: ZonewisePodsBlocked, eval_time: 11m}

  - name: a zone is unavailable
    interval: 1m
    input_series:
      - {series: 'zonewise_zone_unavailable{job="zonewise", group="db", zone="a"}', values: 0x4}
      - {series: 'zonewise_zone_unavailable{job="zonewise", group="db", zone="c"}', values: 0 1 1 1 0}
    alert_rule_test:
      - {alertname: ZonewiseZoneUnavailable, eval_time: 2m}
      - alertname: ZonewiseZoneUnavailable
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, group: db, zone: c}
            exp_annotations: {summary: The NodeGroup db is Unavailable in c.}
      - {alertname: ZonewiseZoneUnavailable, eval_time: 4m}

  - name: the very first refusal fires, and so does a later one
    interval: 1m
    input_series:
      - {series: 'zonewise_requests_total{job="zonewise", method="AWSLaunch", outcome="refused"}', values: _x5 1x34 2x30}
      - {series: 'zonewise_requests_total{job="zonewise", method="AWSLaunch", outcome="delivered"}', values: 0+1x70}
      - {series: 'zonewise_requests_total{job="zonewise", method="AWSLaunch", outcome="lost"}', values: 0x70}
    alert_rule_test:
      - {alertname: ZonewiseRequestsFailing, eval_time: 6m}
      - alertname: ZonewiseRequestsFailing
        eval_time: 7m
        exp_alerts: &refused
          - exp_labels: {severity: warning, method: AWSLaunch, outcome: refused}
            exp_annotations: {summary: A request for a node by AWSLaunch has the outcome refused.}
      - {alertname: ZonewiseRequestsFailing, eval_time: 25m}
      - {alertname: ZonewiseRequestsFailing, eval_time: 42m, exp_alerts: *refused}
      - {alertname: ZonewiseRequestsFailing, eval_time: 60m}

  - name: one source keeps failing, and another fails once
    interval: 1m
    input_series:
      - {series: 'zonewise_discovery_errors_total{job="zonewise", source="aws"}', values: 0+1x20 20x20}
      - {series: 'zonewise_discovery_errors_total{job="zonewise", source="karpenter"}', values: 0 1x40}
    alert_rule_test:
      - {alertname: ZonewiseDiscoveryFailing, eval_time: 15m}
      - alertname: ZonewiseDiscoveryFailing
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, source: aws}
            exp_annotations: {summary: NodeGroups from aws may be out of date.}
      - {alertname: ZonewiseDiscoveryFailing, eval_time: 35m}
