# A plain Prometheus rule file. The chart wraps it in a PrometheusRule.
#
# A counter can rise before it is first scraped, which increase() cannot see. So an alert on a rare event also fires
# for a series that is new and already above zero.
groups:
  - name: declarative-conversion-operator
    rules:
      - alert: ConversionWebhookNotReady
        expr: |
          absent(dco_webhook_ready == 1)
          or (
            max by (server) (dco_manager_server_ready_replicas) == 0
            and max by (server) (dco_manager_server_configs) > 0
          )
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica can convert.
          description: '{{ with $labels.server }}The server {{ . }} has no ready pod{{ else }}No ready replica is scraped{{ end }}, so requests that need a conversion fail.'
          runbook: docs/runbooks.md#conversionwebhooknotready

      - alert: ConversionWebhookReplicaNotReady
        expr: dco_webhook_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A replica cannot finish starting.
          description: The pod {{ $labels.namespace }}/{{ $labels.pod }} has not been able to read its configs and targets.
          runbook: docs/runbooks.md#conversionwebhookreplicanotready

      - alert: ConversionWebhookErrorRatio
        expr: |
          sum by (server, target) (rate(dco_webhook_conversion_review_requests_total{result!="success"}[5m]))
          / sum by (server, target) (rate(dco_webhook_conversion_review_requests_total[5m]))
          > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Conversions fail.
          description: '{{ $value | humanizePercentage }} of the reviews for {{ $labels.target }} fail.'
          runbook: docs/runbooks.md#conversionwebhookerrorratio

      - alert: ConversionWebhookHighLatency
        expr: |
          histogram_quantile(0.99, sum by (target, le) (rate(dco_webhook_conversion_review_duration_seconds_bucket[5m])))
          > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Conversions are slow.
          description: One review in a hundred for {{ $labels.target }} takes over {{ $value | humanizeDuration }}.
          runbook: docs/runbooks.md#conversionwebhookhighlatency

      - alert: ConversionWebhookRegistryCompileErrors
        expr: max by (server, target, reason) (dco_webhook_registry_entry_failing) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Replicas cannot load a target's rules.
          description: Loading {{ $labels.target }} fails with {{ $labels.reason }}.
          runbook: docs/runbooks.md#conversionwebhookregistrycompileerrors

      - alert: ConversionWebhookLossyRate
        expr: sum by (target, direction) (rate(dco_webhook_lossy_conversion_total[5m])) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Clients use a conversion that can lose data.
          description: Objects of {{ $labels.target }} are converted {{ $labels.direction }}, which its rules make lossy.
          runbook: docs/runbooks.md#conversionwebhooklossyrate

      - alert: ConversionWebhookUnconvertibleValues
        expr: |
          sum by (target) (
            increase(dco_webhook_preservation_fields_total{event="unconvertible"}[15m]) > 0
            or (dco_webhook_preservation_fields_total{event="unconvertible"} > 0 unless dco_webhook_preservation_fields_total offset 15m)
          )
        labels: {severity: warning}
        annotations:
          summary: A rule cannot convert some values.
          description: Objects of {{ $labels.target }} hold values that are preserved, but missing at another version.
          runbook: docs/runbooks.md#conversionwebhookunconvertiblevalues

      - alert: ConversionWebhookPreservedDataDropped
        # Controllers copy annotations from object to object all day, and no object loses anything by that.
        expr: |
          sum by (target, cause) (
            increase(dco_webhook_preserved_dropped_total{cause!="other_object"}[15m]) > 0
            or (dco_webhook_preserved_dropped_total{cause!="other_object"} > 0 unless dco_webhook_preserved_dropped_total offset 15m)
          )
        labels: {severity: warning}
        annotations:
          summary: Preserved values are being dropped.
          description: Objects of {{ $labels.target }} have kept values that cannot be restored ({{ $labels.cause }}).
          runbook: docs/runbooks.md#conversionwebhookpreserveddatadropped

      - alert: ConversionWebhookPreservationOverflow
        expr: |
          sum by (target) (
            increase(dco_webhook_preservation_incomplete_objects_total[15m]) > 0
            or (dco_webhook_preservation_incomplete_objects_total > 0 unless dco_webhook_preservation_incomplete_objects_total offset 15m)
          )
        labels: {severity: warning}
        annotations:
          summary: Hidden fields do not fit in an object's annotations.
          description: An object of {{ $labels.target }} can be written only at its storage version.
          runbook: docs/runbooks.md#conversionwebhookpreservationoverflow

      - alert: ConversionWebhookCertificateExpiring
        expr: |
          min by (server) (
            dco_webhook_certificate_expiry_timestamp_seconds - time()
            < clamp_max((dco_webhook_certificate_expiry_timestamp_seconds - dco_webhook_certificate_start_timestamp_seconds) / 10, 7 * 86400)
          )
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A server's certificate is overdue for renewal.
          description: A pod of {{ $labels.server }} presents a certificate with {{ $value | humanizeDuration }} left.
          runbook: docs/runbooks.md#conversionwebhookcertificateexpiring

      - alert: ConversionWebhookCertificateExpiring
        expr: |
          min by (server) (
            dco_webhook_certificate_expiry_timestamp_seconds - time()
            < clamp_max((dco_webhook_certificate_expiry_timestamp_seconds - dco_webhook_certificate_start_timestamp_seconds) / 20, 86400)
          )
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A server's certificate is about to expire.
          description: A pod of {{ $labels.server }} presents a certificate with {{ $value | humanizeDuration }} left. Then every conversion fails.
          runbook: docs/runbooks.md#conversionwebhookcertificateexpiring

      - alert: ConversionWatchFailing
        expr: sum by (namespace, pod, map_func) (rate(dco_watch_map_list_errors_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A pod cannot follow the cluster.
          description: The pod {{ $labels.namespace }}/{{ $labels.pod }} keeps failing to list or watch {{ $labels.map_func }} objects.
          runbook: docs/runbooks.md#conversionwatchfailing

      - alert: ManagerNoLeader
        expr: absent(dco_manager_leader == 1)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No operator is reconciling.
          description: Conversions go on, but no rules change, no certificate is renewed and no wiring is restored.
          runbook: docs/runbooks.md#managernoleader

      - alert: ManagerReconcileErrors
        # Other operators export a series of this name too.
        expr: |
          sum by (controller) (
            rate(controller_runtime_reconcile_total{result="error"}[5m]) and on (job, instance) dco_manager_leader
          ) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The operator keeps failing to reconcile.
          description: Passes of the controller {{ $labels.controller }} end in errors.
          runbook: docs/runbooks.md#managerreconcileerrors

      - alert: ManagerWorkqueueBacklog
        expr: |
          max by (name) (workqueue_depth and on (job, instance) dco_manager_leader) > 50
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The operator is falling behind.
          description: Many objects wait for the controller {{ $labels.name }}.
          runbook: docs/runbooks.md#managerworkqueuebacklog

      - alert: ManagerPropagationLagging
        expr: |
          min by (target) (dco_manager_conversion_propagated) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Crossplane has not passed an XRD's wiring on.
          description: A CRD that is made from {{ $labels.target }} does not convert as the XRD says.
          runbook: docs/runbooks.md#managerpropagationlagging

      - alert: ManagerReconcileAnalyzeFailures
        expr: |
          sum by (config_kind, target, reason) (
            increase(dco_manager_analyze_failures_total[15m]) > 0
            or (dco_manager_analyze_failures_total > 0 unless dco_manager_analyze_failures_total offset 15m)
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A config's rules are invalid.
          description: The rules for {{ $labels.target }} were refused with {{ $labels.reason }}.
          runbook: docs/runbooks.md#managerreconcileanalyzefailures

      - alert: ManagerPhaseStaleOrFailClosed
        expr: max by (config_kind, config, target, phase) (dco_manager_config_phase{phase=~"Stale|Failed"}) == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A wired target does not follow its config.
          description: The config {{ $labels.config }} of {{ $labels.target }} is {{ $labels.phase }}.
          runbook: docs/runbooks.md#managerphasestaleorfailclosed

      - alert: ManagerWiringRestored
        expr: time() - max by (config_kind, config, target) (dco_manager_wiring_last_restored_timestamp_seconds) < 3600
        labels: {severity: warning}
        annotations:
          summary: Something removed a target's conversion webhook.
          description: The wiring of {{ $labels.target }} was put back {{ $value | humanizeDuration }} ago. Writes in between may have lost fields.
          runbook: docs/runbooks.md#managerwiringrestored

      - alert: ManagerMigrationFailed
        expr: max by (migration) (dco_manager_migration_phase{phase="Failed"}) == 1
        labels: {severity: warning}
        annotations:
          summary: A storage migration has failed.
          description: The StorageMigration {{ $labels.migration }} has ended in failure, and will not be tried again.
          runbook: docs/runbooks.md#managermigrationfailed

      - alert: ManagerServerNotReady
        expr: max by (server) (dco_manager_server_ready) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A server is not ready.
          description: The ConversionWebhookServer {{ $labels.server }} is not Ready.
          runbook: docs/runbooks.md#managerservernotready

      - alert: ManagerRootCertificateExpiring
        # A root that outlives its leaf is covered by the alert on the leaf.
        expr: |
          min by (server) (
            dco_manager_certificate_expiry_timestamp_seconds{certificate="root"}
            < ignoring (certificate) dco_manager_certificate_expiry_timestamp_seconds{certificate="leaf"}
          ) - time() < 14 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A server's root expires before its certificate.
          description: The root of {{ $labels.server }} has {{ $value | humanizeDuration }} left. Then every conversion fails.
          runbook: docs/runbooks.md#managerrootcertificateexpiring

      - alert: ManagerAdmissionCertificateExpiring
        expr: min by (certificate) (dco_manager_admission_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The admission certificate is overdue for renewal.
          description: Its {{ $labels.certificate }} has {{ $value | humanizeDuration }} left. Then writes to configs and servers fail.
          runbook: docs/runbooks.md#manageradmissioncertificateexpiring
