groups:
  # None is critical: when firstdone fails, Kubernetes goes on scheduling.
  - name: firstdone-extender
    rules:
      - alert: FirstdoneExtenderDown
        expr: absent(up{job="firstdone"} == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No firstdone extender answers.
          description: Pods are placed without estimates, or not at all if their scheduler is down too. Run `firstdone doctor`.
      # The standby can be healthy while the leader's extender is not, and only the leader's is called.
      - alert: FirstdoneNoLeader
        expr: max(firstdone_leader * firstdone_synced) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No ready extender stands beside a leading scheduler.
          description: Either no scheduler holds the Lease, or the leader's extender is down or has not synced. Run `firstdone doctor`.
      # kube-scheduler takes one pod at a time, so at 0.25 s a call it places two pods a second.
      - alert: FirstdoneExtenderSlow
        expr: histogram_quantile(0.99, sum by (verb, le) (rate(firstdone_request_duration_seconds_bucket[10m]))) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The extender is slow to answer {{ $labels.verb }}.
          description: The 99th percentile is {{ $value | humanizeDuration }}, and every pod in the queue waits for it. Give the extender more CPU.
      - alert: FirstdoneExtenderErrors
        expr: sum by (stage) (increase(firstdone_errors_total[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: The extender hit an exception in {{ $labels.stage }}.
          description: Kubernetes decided alone for the pods concerned. The extender's log has the traceback.
      - alert: FirstdoneExtenderStale
        expr: max(firstdone_stale and on (instance) firstdone_leader == 1) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The leading extender cannot watch nodes or pods.
          description: It scores from an old view of the cluster, and holds no pod. Run `firstdone doctor`.
      - alert: FirstdoneWritesFailing
        expr: sum by (kind) (increase(firstdone_writes_total{result=~"failed|dropped"}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The extender keeps losing writes of kind {{ $labels.kind }}.
          description: It may lack a right, or an admission policy may refuse it. Run `firstdone doctor`.
      # Each pod is judged by its own max-wait, be that minutes or weeks.
      - alert: FirstdonePodHeldTooLong
        expr: max(firstdone_longest_overdue_hold_seconds and on (instance) firstdone_leader == 1) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A pod has been kept from a free node for {{ $value | humanizeDuration }}, which is past its max-wait.
          description: "`kubectl describe pod` says what it waits for. Annotate it with firstdone.dev/max-wait=0s to let it go."
      - alert: FirstdoneNodeFailing
        expr: max by (node) (firstdone_node_failing and on (instance) firstdone_leader == 1) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The node {{ $labels.node }} fails to start pods.
          description: "It ranks last until it is seen to work. `firstdone nodes {{ $labels.node }}` gives the kubelet's reason."

      # The median, so that a few wrong annotations do not fire it. Under ten pods it says little.
      - alert: FirstdoneEstimatesDrifting
        expr: >-
          (histogram_quantile(0.5, sum by (le) (rate(firstdone_actual_to_estimate_ratio_bucket[6h]))) > 1.5
          or histogram_quantile(0.5, sum by (le) (rate(firstdone_actual_to_estimate_ratio_bucket[6h]))) < 1 / 1.5)
          and sum(increase(firstdone_actual_to_estimate_ratio_count[6h])) >= 10
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The median pod runs {{ $value | printf "%.1f" }} times as long as estimated.
          description: Compare the pods' tokens and concurrency annotations with what they really do, and see `firstdone speeds`.
      - alert: FirstdoneSpeedsUnreadable
        expr: max(firstdone_speeds_unreadable) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The extender cannot read the ConfigMap firstdone-speeds.
          description: What it learns is lost at the next restart. Run `firstdone doctor`.

  - name: firstdone-probe
    rules:
      - alert: FirstdoneProbeDown
        expr: max by (node) (up{job="firstdone-probe"}) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The probe on {{ $labels.node }} does not answer.
          description: The node keeps its last figures, and its list of cached models goes out of date. Run `firstdone doctor`.
      # The probe tries again after 5 and 15 minutes, so this is the third failure in a row.
      - alert: FirstdoneProbeFailing
        expr: max by (node, device, collector) (firstdone_probe_collector_success) == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.collector }} collector fails on {{ $labels.node }}.
          description: "`firstdone nodes {{ $labels.node }}` and the probe's log give the error."
      - alert: FirstdoneProbeCannotWrite
        expr: >-
          max by (node) (firstdone_probe_api_server_up) == 0
          or sum by (node) (increase(firstdone_probe_node_write_failures_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The probe on {{ $labels.node }} cannot annotate its node.
          description: What it measures does not reach the extender. Run `firstdone doctor`.
      # Three missed daily measurements. A GPU that is simply in use, as under a server, is not a fault,
      # and nor is its neighbour's wait to measure the path between them.
      - alert: FirstdoneProbeStale
        expr: >-
          time() - min by (node, device) (firstdone_probe_collector_last_success_timestamp_seconds{collector!="interconnect"})
          > 3 * 86400
          unless on (node, device) firstdone_probe_device_skipped == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Figures on {{ $labels.node }} are {{ $value | humanizeDuration }} old.
          description: The probe has not renewed them, though nothing is using the device. See its log.
      # Losing a generation or half the lanes halves the speed. Noise is a few percent.
      - alert: FirstdoneLinkDegraded
        expr: >-
          max by (node, device) (firstdone_probe_link_bytes_per_second)
          / max by (node, device) (max_over_time(firstdone_probe_link_bytes_per_second[7d])) < 0.7
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A GPU's link on {{ $labels.node }} has fallen to {{ $value | humanizePercentage }} of its best this week.
          description: "`firstdone nodes {{ $labels.node }}` says whether the card, the slot or a riser is the limit."
      # Only for information, since some cards claim lanes that they never use.
      - alert: FirstdoneLinkBelowMaximum
        expr: >-
          max by (node, device) (firstdone_probe_link_width_lanes{reading="loaded"})
          < min by (node, device) (firstdone_probe_link_width_lanes{reading=~"card|slot"})
          or max by (node, device) (firstdone_probe_link_generation{reading="loaded"})
          < min by (node, device) (firstdone_probe_link_generation{reading=~"card|slot"})
        for: 15m
        labels: {severity: info}
        annotations:
          summary: A GPU's link on {{ $labels.node }} runs below what its card and slot allow.
          description: "`firstdone nodes {{ $labels.node }}` says what to look for, and what fixing it would gain."
