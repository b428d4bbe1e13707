# Alerts on the metrics that `prometheus.dir` gives. Name this file in Prometheus's `rule_files`.
groups:
  - name: gangrun
    rules:
      - alert: GangrunNotTraining
        expr: delta(gangrun_goodput_seconds{part=~"stalled|held|restarting"}[10m]) > 300
        annotations:
          summary: "{{ $labels.run }} has been {{ $labels.part }} for 5 of the last 10 minutes"
          description: "See `launch why {{ $labels.run }}`."
      - alert: GangrunRestartsOften
        expr: max by (run, role) (delta(gangrun_job_attempt[1h])) >= 3
        annotations:
          summary: "{{ $labels.role }} of {{ $labels.run }} has restarted 3 times within an hour"
      - alert: GangrunNodeUnreachable
        expr: gangrun_unreachable_nodes > 0
        for: 2m
        annotations:
          summary: "{{ $labels.run }} is out of contact with {{ $value }} of its nodes"
      - alert: GangrunSupervisorGone
        expr: time() - gangrun_updated_timestamp_seconds > 120
        annotations:
          summary: "The supervisor of {{ $labels.run }} has been silent for 2 minutes"
          description: "See `launch status {{ $labels.run }}`. If the run is over, remove its two files."
