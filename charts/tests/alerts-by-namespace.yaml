# As alerts.yaml, for a release with enableMetricsByNamespace.
rule_files: [rules.yaml]
evaluation_interval: 1m

tests:
  - name: each namespace in trouble raises an alert, with or without honorLabels, and only for its own install
    interval: 1m
    input_series:
      - series: reloader_leader{namespace="home", container="ops-reloader", instance="a"}
        values: 1x10
      - series: reloader_failed_rollouts{namespace="dev", container="ops-reloader", instance="a"}
        values: 1x10
      - series: reloader_failed_rollouts{namespace="shop", container="ops-reloader", instance="a"}
        values: 2x10
      - series: reloader_halted_reloads{namespace="home", exported_namespace="billing", container="ops-reloader", instance="a"}
        values: 5x10
      - series: reloader_leader{namespace="elsewhere", container="ops-reloader", instance="b"}
        values: 1x10
      - series: reloader_failed_rollouts{namespace="home", container="ops-reloader", instance="b"}
        values: 1x10
    promql_expr_test:
      - expr: count by (alertname, namespace, workload_namespace) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="ReloaderRolloutFailed", namespace="home", workload_namespace="dev"}', value: 1}
          - {labels: '{alertname="ReloaderRolloutFailed", namespace="home", workload_namespace="shop"}', value: 1}
          - {labels: '{alertname="ReloaderReloadsHalted", namespace="home", workload_namespace="billing"}', value: 1}
