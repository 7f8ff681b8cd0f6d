# Run with: promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]
tests:
  - name: a healthy replica raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="cupo", instance="a"}', values: 1x30}
      - {series: 'cupo_file_rejected{job="cupo", instance="a", file="keys"}', values: 0x30}
      - {series: 'cupo_file_rejected{job="cupo", instance="a", file="config"}', values: 0x30}
      - {series: 'cupo_memcached_up{job="cupo", instance="a", address="m:11211"}', values: 1x30}
      - {series: 'cupo_decisions_total{job="cupo", policy="api", outcome="allowed", shadow="false"}', values: 0+6000x30}
      - {series: 'cupo_decisions_total{job="cupo", policy="api", outcome="limited", shadow="false"}', values: 0+600x30}
      # A dry run, and a policy with next to no traffic.
      - {series: 'cupo_decisions_total{job="cupo", policy="api", outcome="limited", shadow="true"}', values: 0+6000x30}
      - {series: 'cupo_decisions_total{job="cupo", policy="login", outcome="limited", shadow="false"}', values: 0+5x30}
      - {series: 'cupo_errors_total{job="cupo", cause="lookup"}', values: 0+6x30}
      - {series: 'cupo_decision_duration_seconds_bucket{job="cupo", instance="a", le="0.001"}', values: 0+6000x30}
      - {series: 'cupo_decision_duration_seconds_bucket{job="cupo", instance="a", le="0.1"}', values: 0+6010x30}
      - {series: 'cupo_decision_duration_seconds_bucket{job="cupo", instance="a", le="+Inf"}', values: 0+6010x30}
      - {series: 'cupo_lookups_total{job="cupo", result="found"}', values: 0+100x30}
      - {series: 'cupo_lookups_total{job="cupo", result="failed"}', values: 0+6x30}
      # One restart of memcached.
      - {series: 'cupo_refills_total{job="cupo", instance="a"}', values: 0x5 900x24}
      - {series: 'cupo_bad_items_total{job="cupo", instance="a"}', values: 3x30}
      - {series: 'cupo_clock_skews_total{job="cupo", instance="a"}', values: 3x30}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertstate="firing"}[30m])', eval_time: 30m, exp_samples: []}

  - name: one replica goes, and then the other
    interval: 1m
    input_series:
      - {series: 'up{job="cupo", instance="a"}', values: 1 0x10}
      - {series: 'up{job="cupo", instance="b"}', values: 1x5 0x5}
    alert_rule_test:
      - alertname: CupoReplicaDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning, job: cupo, instance: a}
            exp_annotations: {summary: a does not answer.}
      - {alertname: CupoAllReplicasDown, eval_time: 4m, exp_alerts: []}
      - alertname: CupoAllReplicasDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No replica answers. With none, Envoy refuses every request."}

  - name: files are rejected, and the keys file is mended
    interval: 1m
    input_series:
      - {series: 'cupo_file_rejected{instance="a", file="keys"}', values: 0 1x6 0x3}
      - {series: 'cupo_file_rejected{instance="a", file="config"}', values: 0 1x10}
    alert_rule_test:
      - alertname: CupoKeysFileRejected
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, file: keys}
            exp_annotations: {summary: "a rejected the keys file, so its revocations are not in force. Run cupo check."}
      - alertname: CupoFileRejected
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, file: config}
            exp_annotations: {summary: "a rejected the config file, and would not start again with it."}
      - {alertname: CupoKeysFileRejected, eval_time: 9m, exp_alerts: []}

  - name: a node that is down raises one alert, however many replicas see it
    interval: 1m
    input_series:
      - {series: 'cupo_memcached_up{job="cupo", instance="a", address="m1:11211"}', values: 1 0x5}
      - {series: 'cupo_memcached_up{job="cupo", instance="b", address="m1:11211"}', values: 1 0x5}
      - {series: 'cupo_memcached_up{job="cupo", instance="a", address="m2:11211"}', values: 1x6}
    alert_rule_test:
      - alertname: CupoMemcachedDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: cupo, address: "m1:11211"}
            exp_annotations: {summary: "2 replicas can't reach m1:11211, so its counters are not shared."}

  - name: errors, slowness and a runaway key
    interval: 1m
    input_series:
      - {series: 'cupo_decisions_total{job="cupo", policy="api", outcome="allowed", shadow="false"}', values: 0+600x15}
      - {series: 'cupo_decisions_total{job="cupo", policy="api", outcome="limited", shadow="false"}', values: 0+350x15}
      - {series: 'cupo_decisions_total{job="cupo", policy="api", outcome="error", shadow="false"}', values: 0+50x15}
      - {series: 'cupo_errors_total{job="cupo", cause="lookup"}', values: 0+50x15}
      - {series: 'cupo_errors_total{job="cupo", cause="store"}', values: 0x15}
      - {series: 'cupo_lookups_total{job="cupo", result="found"}', values: 0+5x15}
      - {series: 'cupo_lookups_total{job="cupo", result="failed"}', values: 0+50x15}
      - {series: 'cupo_decision_duration_seconds_bucket{job="cupo", instance="a", le="0.05"}', values: 0+950x15}
      - {series: 'cupo_decision_duration_seconds_bucket{job="cupo", instance="a", le="0.1"}', values: 0+1000x15}
      - {series: 'cupo_decision_duration_seconds_bucket{job="cupo", instance="a", le="+Inf"}', values: 0+1000x15}
    alert_rule_test:
      - alertname: CupoErrors
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: cupo, cause: lookup}
            exp_annotations: {summary: "5% of requests can't be decided. The cause is lookup."}
      - alertname: CupoLookupFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: cupo}
            exp_annotations: {summary: "The lookup backend fails, so its new keys and revocations are not in force."}
      - alertname: CupoSlow
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: cupo, instance: a}
            exp_annotations: {summary: One decision in a hundred takes over 50 ms on a.}
      - alertname: CupoManyRequestsLimited
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: cupo, policy: api}
            exp_annotations: {summary: Over a fifth of the requests under api get 429. Run cupo top.}

  - name: trouble with items
    interval: 1m
    input_series:
      - {series: 'cupo_refills_total{job="cupo", instance="a"}', values: 0+20x20}
      - {series: 'cupo_bad_items_total{job="cupo", instance="a"}', values: 0x15 1x4}
      - {series: 'cupo_clock_skews_total{job="cupo", instance="a"}', values: 0x15 1x4}
    alert_rule_test:
      - alertname: CupoItemsKeepGettingLost
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: cupo}
            exp_annotations: {summary: memcached keeps losing live counters. Give it more memory.}
      - alertname: CupoBadItems
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: cupo}
            exp_annotations: {summary: "memcached holds items that cupo can't read. The log says why."}
      - alertname: CupoClocksDiffer
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: cupo}
            exp_annotations: {summary: "One replica's clock is over 5 s ahead of another's."}
