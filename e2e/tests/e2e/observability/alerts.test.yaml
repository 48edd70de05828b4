# Unit tests of the chart's alerts, for `promtool test rules`. Each check lists all that fires at that time.
rule_files: [../../../../charts/declarative-conversion-operator/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a healthy cluster, with old counts and somebody else's failing controller
    interval: 1m
    input_series:
      - &ready {series: 'dco_webhook_ready{server="main",pod="a"}', values: 1x90}
      - &leader {series: 'dco_manager_leader{job="ours",instance="a"}', values: 1x90}
      - {series: 'dco_manager_leader{job="ours",instance="b"}', values: 0x90}
      - {series: 'dco_manager_server_ready_replicas{server="unused"}', values: 0x90}
      - {series: 'dco_manager_server_configs{server="unused"}', values: 0x90}
      - {series: 'dco_manager_config_phase{config="c",phase="Applied"}', values: 1x90}
      - {series: 'dco_manager_migration_phase{migration="m",phase="Succeeded"}', values: 1x90}
      - {series: 'dco_manager_migration_phase{migration="m",phase="Failed"}', values: 0x90}
      - {series: 'dco_webhook_conversion_review_requests_total{target="t",result="success"}', values: 0+96x90}
      - {series: 'dco_webhook_conversion_review_requests_total{target="t",result="error"}', values: 0+4x90}
      - {series: 'dco_webhook_conversion_review_duration_seconds_bucket{target="t",le="0.5"}', values: 0+100x90}
      - {series: 'dco_webhook_conversion_review_duration_seconds_bucket{target="t",le="+Inf"}', values: 0+100x90}
      - {series: 'dco_webhook_preservation_fields_total{target="t",event="preserved"}', values: 0+9x90}
      - {series: 'dco_webhook_preservation_fields_total{target="t",event="unconvertible"}', values: 3x90}
      - {series: 'dco_webhook_preserved_dropped_total{target="t",cause="other_object"}', values: 0+9x90}
      - {series: 'dco_webhook_preserved_dropped_total{target="t",cause="schema"}', values: 3x90}
      - {series: 'dco_webhook_lossy_conversion_total{target="t",direction="hub_to_spoke"}', values: 7x90}
      - {series: 'dco_watch_map_list_errors_total{pod="a",map_func="Secret"}', values: 0x25 2x64}
      - {series: 'controller_runtime_reconcile_total{job="theirs",instance="a",result="error"}', values: 0+9x90}
      # A certificate that lasts a day is always within a week of its end.
      - {series: 'dco_webhook_certificate_start_timestamp_seconds{server="main"}', values: 0x90}
      - {series: 'dco_webhook_certificate_expiry_timestamp_seconds{server="main"}', values: 86400x90}
      - {series: 'dco_manager_certificate_expiry_timestamp_seconds{server="main",certificate="leaf"}', values: 86400x90}
      - {series: 'dco_manager_certificate_expiry_timestamp_seconds{server="main",certificate="root"}', values: 86400x90}
      - {series: 'dco_manager_admission_certificate_expiry_timestamp_seconds{certificate="leaf"}', values: 700000x90}
    promql_expr_test:
      - {expr: &firing 'count without (alertstate) (ALERTS{alertstate="firing"})', eval_time: 30m}
      - {expr: *firing, eval_time: 45m}

  - name: nothing is scraped
    interval: 1m
    promql_expr_test:
      - {expr: *firing, eval_time: 4m}
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {value: 1, labels: '{alertname="ConversionWebhookNotReady",severity="critical"}'}
          - {value: 1, labels: '{alertname="ManagerNoLeader",severity="warning"}'}

  - name: one server is down while another is well
    interval: 1m
    input_series:
      - *ready
      - *leader
      - {series: 'dco_webhook_ready{server="tenant",namespace="n",pod="b"}', values: 0x90}
      - {series: 'dco_manager_server_ready{server="tenant"}', values: 0x90}
      - {series: 'dco_manager_server_ready_replicas{server="tenant"}', values: 0x90}
      - {series: 'dco_manager_server_configs{server="tenant"}', values: 2x90}
      - {series: 'dco_watch_map_list_errors_total{namespace="n",pod="b",map_func="CRDConversionConfig"}', values: 0+7x90}
      - {series: 'controller_runtime_reconcile_total{job="ours",instance="a",controller="c",result="error"}', values: 1+2x90}
      - {series: 'workqueue_depth{job="ours",instance="a",name="c"}', values: 51x90}
      - {series: 'workqueue_depth{job="ours",instance="a",name="d"}', values: 50x90}
      - {series: 'workqueue_depth{job="other",instance="b",name="e"}', values: 99x90}
      - {series: 'dco_manager_conversion_propagated{target="x"}', values: 0x90}
      - {series: 'dco_manager_conversion_propagated{target="y"}', values: 1x90}
    promql_expr_test:
      - expr: *firing
        eval_time: 16m
        exp_samples:
          - {value: 1, labels: '{alertname="ConversionWebhookNotReady",severity="critical",server="tenant"}'}
          - {value: 1, labels: '{alertname="ConversionWebhookReplicaNotReady",severity="critical",server="tenant",namespace="n",pod="b"}'}
          - {value: 1, labels: '{alertname="ManagerServerNotReady",severity="warning",server="tenant"}'}
          - {value: 1, labels: '{alertname="ConversionWatchFailing",severity="warning",namespace="n",pod="b",map_func="CRDConversionConfig"}'}
          - {value: 1, labels: '{alertname="ManagerReconcileErrors",severity="warning",controller="c"}'}
          - {value: 1, labels: '{alertname="ManagerWorkqueueBacklog",severity="warning",name="c"}'}
          - {value: 1, labels: '{alertname="ManagerPropagationLagging",severity="warning",target="x"}'}
    alert_rule_test:
      - alertname: ConversionWebhookNotReady
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, server: tenant}
            exp_annotations:
              summary: No replica can convert.
              description: The server tenant has no ready pod, so requests that need a conversion fail.
              runbook: docs/runbooks.md#conversionwebhooknotready

  - name: reviews are refused, slow or lossy
    interval: 1m
    input_series:
      - *ready
      - *leader
      - {series: 'dco_webhook_conversion_review_requests_total{server="main",target="unknown",result="not_registered"}', values: 0+5x90}
      - {series: 'dco_webhook_conversion_review_requests_total{server="main",target="t",result="success"}', values: 0+94x90}
      - {series: 'dco_webhook_conversion_review_requests_total{server="main",target="t",result="error"}', values: 0+3x90}
      - {series: 'dco_webhook_conversion_review_requests_total{server="main",target="t",result="overloaded"}', values: 0+3x90}
      - {series: 'dco_webhook_conversion_review_duration_seconds_bucket{target="t",le="1.0"}', values: 0+98x90}
      - {series: 'dco_webhook_conversion_review_duration_seconds_bucket{target="t",le="5.0"}', values: 0+100x90}
      - {series: 'dco_webhook_conversion_review_duration_seconds_bucket{target="t",le="+Inf"}', values: 0+100x90}
      - {series: 'dco_webhook_lossy_conversion_total{target="t",direction="hub_to_spoke"}', values: 0+1x90}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m}
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {value: 1, labels: '{alertname="ConversionWebhookErrorRatio",severity="warning",server="main",target="unknown"}'}
          - {value: 1, labels: '{alertname="ConversionWebhookErrorRatio",severity="warning",server="main",target="t"}'}
          - {value: 1, labels: '{alertname="ConversionWebhookHighLatency",severity="warning",target="t"}'}
          - {value: 1, labels: '{alertname="ConversionWebhookLossyRate",severity="warning",target="t",direction="hub_to_spoke"}'}

  - name: rules stay broken for an hour, through a change of operator
    interval: 1m
    input_series:
      - *ready
      - *leader
      - {series: 'dco_webhook_registry_entry_failing{server="main",target="t",reason="ValidationErrors"}', values: 1x60 stale}
      - {series: 'dco_manager_config_phase{instance="a",config="c",phase="Stale"}', values: 1x58 stale}
      - {series: 'dco_manager_config_phase{instance="b",config="c",phase="Stale"}', values: _x58 1x2 stale}
      - {series: 'dco_manager_config_phase{instance="b",config="d",phase="Failed"}', values: _x58 1x2 stale}
    promql_expr_test:
      - expr: *firing
        eval_time: 59m
        exp_samples:
          - {value: 1, labels: '{alertname="ConversionWebhookRegistryCompileErrors",severity="warning",server="main",target="t",reason="ValidationErrors"}'}
          - {value: 1, labels: '{alertname="ManagerPhaseStaleOrFailClosed",severity="warning",config="c",phase="Stale"}'}
          - {value: 1, labels: '{alertname="ManagerPhaseStaleOrFailClosed",severity="warning",config="d",phase="Failed"}'}
      - {expr: *firing, eval_time: 62m}

  - name: single events, in series that begin at one and in series that were there before
    interval: 1m
    input_series:
      - *ready
      - *leader
      - {series: 'dco_manager_analyze_failures_total{target="new"}', values: _x20 1x70}
      - {series: 'dco_manager_analyze_failures_total{target="old"}', values: 0x19 1x70}
      - {series: 'dco_webhook_preservation_fields_total{target="new",event="unconvertible"}', values: _x20 1x70}
      - {series: 'dco_webhook_preservation_fields_total{target="old",event="unconvertible"}', values: 0x19 1x70}
      - {series: 'dco_webhook_preserved_dropped_total{target="new",cause="corrupt"}', values: _x20 1x70}
      - {series: 'dco_webhook_preserved_dropped_total{target="old",cause="unknown_item"}', values: 0x19 1x70}
      - {series: 'dco_webhook_preservation_incomplete_objects_total{target="new"}', values: _x20 1x70}
      - {series: 'dco_webhook_preservation_incomplete_objects_total{target="old"}', values: 0x19 1x70}
      - {series: 'dco_manager_wiring_last_restored_timestamp_seconds{target="new"}', values: _x20 1200x70}
      - {series: 'dco_manager_migration_phase{migration="m",phase="Failed"}', values: _x20 1x9 stale}
    promql_expr_test:
      - {expr: *firing, eval_time: 19m}
      - expr: *firing
        eval_time: 26m
        exp_samples:
          - {value: 1, labels: '{alertname="ManagerReconcileAnalyzeFailures",severity="warning",target="new"}'}
          - {value: 1, labels: '{alertname="ManagerReconcileAnalyzeFailures",severity="warning",target="old"}'}
          - {value: 1, labels: '{alertname="ConversionWebhookUnconvertibleValues",severity="warning",target="new"}'}
          - {value: 1, labels: '{alertname="ConversionWebhookUnconvertibleValues",severity="warning",target="old"}'}
          - {value: 1, labels: '{alertname="ConversionWebhookPreservedDataDropped",severity="warning",target="new",cause="corrupt"}'}
          - {value: 1, labels: '{alertname="ConversionWebhookPreservedDataDropped",severity="warning",target="old",cause="unknown_item"}'}
          - {value: 1, labels: '{alertname="ConversionWebhookPreservationOverflow",severity="warning",target="new"}'}
          - {value: 1, labels: '{alertname="ConversionWebhookPreservationOverflow",severity="warning",target="old"}'}
          - {value: 1, labels: '{alertname="ManagerWiringRestored",severity="warning",target="new"}'}
          - {value: 1, labels: '{alertname="ManagerMigrationFailed",severity="warning",migration="m"}'}
      - {expr: *firing, eval_time: 81m}

  - name: certificates near their end
    interval: 1m
    input_series:
      - *ready
      - *leader
      # Of 90 days, eight are left, six, and half of one.
      - {series: 'dco_webhook_certificate_start_timestamp_seconds{server="fine"}', values: -7084800x90}
      - {series: 'dco_webhook_certificate_expiry_timestamp_seconds{server="fine"}', values: 691200x90}
      - {series: 'dco_webhook_certificate_start_timestamp_seconds{server="late"}', values: -7257600x90}
      - {series: 'dco_webhook_certificate_expiry_timestamp_seconds{server="late"}', values: 518400x90}
      - {series: 'dco_webhook_certificate_start_timestamp_seconds{server="last"}', values: -7732800x90}
      - {series: 'dco_webhook_certificate_expiry_timestamp_seconds{server="last"}', values: 43200x90}
      - {series: 'dco_manager_certificate_expiry_timestamp_seconds{server="fine",certificate="leaf"}', values: 691200x90}
      - {series: 'dco_manager_certificate_expiry_timestamp_seconds{server="fine",certificate="root"}', values: 600000x90}
      - {series: 'dco_manager_admission_certificate_expiry_timestamp_seconds{certificate="leaf"}', values: 518400x90}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {value: 1, labels: '{alertname="ConversionWebhookCertificateExpiring",severity="warning",server="late"}'}
          - {value: 1, labels: '{alertname="ConversionWebhookCertificateExpiring",severity="warning",server="last"}'}
          - {value: 1, labels: '{alertname="ConversionWebhookCertificateExpiring",severity="critical",server="last"}'}
          - {value: 1, labels: '{alertname="ManagerRootCertificateExpiring",severity="warning",server="fine"}'}
          - {value: 1, labels: '{alertname="ManagerAdmissionCertificateExpiring",severity="warning",certificate="leaf"}'}
