# Cluster API's MachineHealthCheck. The unserved alpha versions still convert, for managedFields that name them.
# https://github.com/kubernetes-sigs/cluster-api/blob/v1.11.11/config/crd/bases/cluster.x-k8s.io_machinehealthchecks.yaml
#
# The project's webhook also keeps a copy of the object in an annotation, and lets a negative timeout through, which
# v1beta2 rejects. Between two old versions it goes through v1beta2, and so loses fractions of a second and the fields
# that are hidden below. These rules keep them.
apiVersion: terasky.com/v1alpha1
kind: CRDConversionConfig
metadata:
  name: machinehealthchecks.cluster.x-k8s.io
spec:
  targetCRD:
    name: machinehealthchecks.cluster.x-k8s.io
  preservation: Annotations
  hubVersion: v1beta2
  spokes:
    - version: v1beta1
      hidden:
        spoke:
          - spec.remediationTemplate.fieldPath
          - spec.remediationTemplate.namespace
          - spec.remediationTemplate.resourceVersion
          - spec.remediationTemplate.uid
      rules:
        - forEach:
            hubItemsPath: spec.checks.unhealthyNodeConditions
            spokeItemsPath: spec.unhealthyConditions
            rules:
              - duration: {hubPath: timeoutSeconds, spokePath: timeout, onFractionalSeconds: Truncate, clamp: true}
        - duration:
            hubPath: spec.checks.nodeStartupTimeoutSeconds
            spokePath: spec.nodeStartupTimeout
            onFractionalSeconds: Truncate
            clamp: true
        - reference: {hubPath: spec.remediation.templateRef, spokePath: spec.remediationTemplate}
        - renames:
            spec.remediation.triggerIf.unhealthyLessThanOrEqualTo: spec.maxUnhealthy
            spec.remediation.triggerIf.unhealthyInRange: spec.unhealthyRange
            # Each version has both kinds of condition, and calls its own kind status.conditions.
            status.conditions: status.v1beta2.conditions
            status.deprecated.v1beta1.conditions: status.conditions
        - omitEmpty: {existsOn: Hub}

    - version: v1alpha4
      against: v1beta1
      hidden:
        hub: [status.v1beta2]
    - version: v1alpha3
      against: v1alpha4
      hidden:
        hub: [spec.unhealthyRange]

  accept:
    - code: RejectedValue
      reason: A generation is never negative.
      path: status.observedGeneration
    - code: RejectedValue
      reason: A reference that is incomplete or malformed never worked. v1beta2 only says so earlier.
      paths: [spec.remediationTemplate.apiVersion, spec.remediationTemplate.kind, spec.remediationTemplate.name]
    - code: UnfilledRequiredField
      reason: A reference that is incomplete or malformed never worked. v1beta2 only says so earlier.
      paths:
        - spec.remediation.templateRef.apiVersion
        - spec.remediation.templateRef.kind
        - spec.remediation.templateRef.name
    - code: RejectedValue
      reason: v1alpha4 is no longer served, so nobody writes it.
      paths:
        - spec.unhealthyConditions
        - spec.clusterName
        - spec.unhealthyRange
        - status.conditions[].message
        - status.conditions[].reason
        - status.conditions[].severity
        - status.conditions[].type
        - status.targets
        - status.targets[]
    - code: UnfilledRequiredField
      reason: v1alpha4 is no longer served, so nobody writes it.
      paths: [spec.unhealthyConditions, "status.conditions[].lastTransitionTime"]
    - code: RejectedResult
      reason: v1beta2 requires what a health check has always needed.
      paths: [spec, "spec.checks.unhealthyNodeConditions[].timeoutSeconds"]
