# The OpenTelemetry operator's OpenTelemetryCollector. Its configuration goes from YAML text to an object.
# https://github.com/open-telemetry/opentelemetry-operator/blob/v0.158.0/config/crd/bases/opentelemetry.io_opentelemetrycollectors.yaml
#
# The project's webhook forgets serviceName and denyFSAccessThroughSMs, drops the sections of the configuration that
# it does not know, and makes up an empty configuration where there is none. These rules do none of that.
apiVersion: terasky.com/v1alpha1
kind: CRDConversionConfig
metadata:
  name: opentelemetrycollectors.opentelemetry.io
spec:
  targetCRD:
    name: opentelemetrycollectors.opentelemetry.io
  preservation: Annotations
  hubVersion: v1beta1
  ruleSets:
    - name: metrics
      rules:
        - renames: {disablePrometheusAnnotations: DisablePrometheusAnnotations}
    - name: selector
      rules:
        - objectToScalar: {hubPath: ".", spokePath: ".", key: matchLabels}

  spokes:
    - version: v1alpha1
      hidden:
        hub:
          - spec.command
          - spec.configVersions
          - spec.dnsPolicy
          - spec.hostAliases
          - spec.hostPID
          - spec.hostUsers
          - spec.httpRoute
          - spec.ipFamilies
          - spec.ipFamilyPolicy
          - spec.networkPolicy
          - spec.observability.metrics.extraLabels
          - spec.persistentVolumeClaimRetentionPolicy
          - spec.podDnsConfig
          - spec.podManagementPolicy
          - spec.readinessProbe
          - spec.sessionAffinity
          - spec.sessionAffinityConfig
          - spec.startupProbe
          - spec.targetAllocator.allowInsecureAuthSecrets
          - spec.targetAllocator.collectorNotReadyGracePeriod
          - spec.targetAllocator.collectorTargetReloadInterval
          - spec.targetAllocator.mtls
          - spec.targetAllocator.observability.metrics.extraLabels
          - spec.targetAllocator.prometheusCR.allowNamespaces
          - spec.targetAllocator.prometheusCR.denyNamespaces
          - spec.targetAllocator.prometheusCR.evaluationInterval
          - spec.targetAllocator.prometheusCR.podMonitorNamespaceSelector
          - spec.targetAllocator.prometheusCR.podMonitorSelector.matchExpressions
          - spec.targetAllocator.prometheusCR.probeNamespaceSelector
          - spec.targetAllocator.prometheusCR.probeSelector
          - spec.targetAllocator.prometheusCR.scrapeConfigNamespaceSelector
          - spec.targetAllocator.prometheusCR.scrapeConfigSelector
          - spec.targetAllocator.prometheusCR.scrapeProtocols
          - spec.targetAllocator.prometheusCR.secretNamespaces
          - spec.targetAllocator.prometheusCR.serviceMonitorNamespaceSelector
          - spec.targetAllocator.prometheusCR.serviceMonitorSelector.matchExpressions
          - status.conditions
          - status.observedGeneration
        spoke: [status.messages, status.replicas]
      rules:
        - embeddedDocument: {hubPath: spec.config, spokePath: spec.config}
        - reason: v1beta1 requires these, even of text that does not parse.
          when:
            spoke: has(self.spec.config)
          fill:
            existsOn: Hub
            value: {}
            paths:
              - spec.config
              - spec.config.receivers
              - spec.config.exporters
              - spec.config.service
              - spec.config.service.pipelines

        # The deprecated bounds count only where the autoscaler has none.
        - fill: {paths: [spec.autoscaler.minReplicas], existsOn: Hub, from: spec.minReplicas, createParents: true}
        - fill: {paths: [spec.autoscaler.maxReplicas], existsOn: Hub, from: spec.maxReplicas, createParents: true}

        - renames: {spec.daemonSetUpdateStrategy: spec.updateStrategy}
        - include:
            ruleSet: metrics
            at: [spec.observability.metrics, spec.targetAllocator.observability.metrics]

        - include:
            ruleSet: selector
            at: &selectors
              - spec.targetAllocator.prometheusCR.podMonitorSelector
              - spec.targetAllocator.prometheusCR.serviceMonitorSelector
        - reason: No selector meant everything in v1alpha1, and means nothing in v1beta1.
          fill: {paths: *selectors, existsOn: Hub, value: {}}

        - reason: v1beta1 knows only one filter.
          enumRemap:
            path: spec.targetAllocator.filterStrategy
            mapping:
              - {hub: relabel-config, spoke: relabel-config}
              - {hub: "", spoke: ""}
            onUnmappedHubValue: Keep
            onUnmappedSpokeValue: Fallback
            fallback: {hub: "", spoke: ""}

  accept:
    - code: RejectedValue
      reason: Such numbers never worked. v1beta1 only says so earlier.
      paths:
        - spec.autoscaler.maxReplicas
        - spec.autoscaler.minReplicas
        - spec.autoscaler.targetCPUUtilization
        - spec.autoscaler.targetMemoryUtilization
        - spec.livenessProbe.failureThreshold
        - spec.livenessProbe.initialDelaySeconds
        - spec.livenessProbe.periodSeconds
        - spec.livenessProbe.successThreshold
        - spec.livenessProbe.terminationGracePeriodSeconds
        - spec.livenessProbe.timeoutSeconds
        - spec.ports[].hostPort
