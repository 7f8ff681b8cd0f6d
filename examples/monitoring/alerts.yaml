# Prometheus alert rules for cupo. They expect the scrape job to be named cupo.
groups:
  - name: cupo
    rules:
      - alert: CupoReplicaDown
        expr: up{job="cupo"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer."

      - alert: CupoAllReplicasDown
        expr: absent(up{job="cupo"} == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No replica answers. With none, Envoy refuses every request."

      - alert: CupoKeysFileRejected
        expr: cupo_file_rejected{file="keys"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} rejected the keys file, so its revocations are not in force. Run cupo check."

      - alert: CupoFileRejected
        expr: cupo_file_rejected{file!="keys"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} rejected the {{ $labels.file }} file, and would not start again with it."

      - alert: CupoMemcachedDown
        expr: count by (job, address) (cupo_memcached_up == 0)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} replicas can't reach {{ $labels.address }}, so its counters are not shared."

      # Cached keys hide this from clients until they are too stale, and then all fail.
      - alert: CupoLookupFailing
        expr: sum by (job) (rate(cupo_lookups_total{result="failed"}[5m])) / sum by (job) (rate(cupo_lookups_total[5m])) > 0.5
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The lookup backend fails, so its new keys and revocations are not in force."

      - alert: CupoErrors
        expr: >
          sum by (job, cause) (rate(cupo_errors_total[5m]))
          / on (job) group_left sum by (job) (rate(cupo_decisions_total[5m])) > 0.01
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests can't be decided. The cause is {{ $labels.cause }}."

      - alert: CupoSlow
        expr: histogram_quantile(0.99, sum by (job, instance, le) (rate(cupo_decision_duration_seconds_bucket[5m]))) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "One decision in a hundred takes over 50 ms on {{ $labels.instance }}."

      - alert: CupoManyRequestsLimited
        expr: >
          sum by (job, policy) (rate(cupo_decisions_total{outcome="limited", shadow="false"}[5m])) > 1
          and
          sum by (job, policy) (rate(cupo_decisions_total{outcome="limited", shadow="false"}[5m]))
          / sum by (job, policy) (rate(cupo_decisions_total[5m])) > 0.2
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Over a fifth of the requests under {{ $labels.policy }} get 429. Run cupo top."

      # A restart of memcached refills for a moment; eviction goes on.
      - alert: CupoItemsKeepGettingLost
        expr: sum by (job) (rate(cupo_refills_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "memcached keeps losing live counters. Give it more memory."

      - alert: CupoBadItems
        expr: sum by (job) (increase(cupo_bad_items_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "memcached holds items that cupo can't read. The log says why."

      - alert: CupoClocksDiffer
        expr: sum by (job) (increase(cupo_clock_skews_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "One replica's clock is over 5 s ahead of another's."
