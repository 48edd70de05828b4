# Cluster API's MachineDeployment. Many fields move, and v1beta2 rejects the empty values that v1beta1 allows.
# https://github.com/kubernetes-sigs/cluster-api/blob/v1.13.5/config/crd/bases/cluster.x-k8s.io_machinedeployments.yaml
#
# The project's webhook also keeps a copy of the object in an annotation, and lets a negative timeout through, which
# v1beta2 rejects.
apiVersion: terasky.com/v1alpha1
kind: CRDConversionConfig
metadata:
  name: machinedeployments.cluster.x-k8s.io
spec:
  targetCRD:
    name: machinedeployments.cluster.x-k8s.io
  preservation: Annotations
  hubVersion: v1beta2
  ruleSets:
    # Cluster API asks the cluster for each kind's version. List those of your providers here.
    - name: reference
      rules:
        - reference: {hubPath: ".", spokePath: ".", versions: {"*": v1beta1}}

  spokes:
    - version: v1beta1
      hidden:
        spoke:
          - spec.progressDeadlineSeconds
          - spec.revisionHistoryLimit
          - spec.template.spec.bootstrap.configRef.fieldPath
          - spec.template.spec.bootstrap.configRef.namespace
          - spec.template.spec.bootstrap.configRef.resourceVersion
          - spec.template.spec.bootstrap.configRef.uid
          - spec.template.spec.infrastructureRef.fieldPath
          - spec.template.spec.infrastructureRef.namespace
          - spec.template.spec.infrastructureRef.resourceVersion
          - spec.template.spec.infrastructureRef.uid
      rules:
        - renames:
            spec.deletion.order: spec.strategy.rollingUpdate.deletePolicy
            spec.machineNaming: spec.machineNamingStrategy
            spec.remediation: spec.strategy.remediation
            spec.rollout.after: spec.rolloutAfter
            spec.rollout.strategy.type: spec.strategy.type
            spec.rollout.strategy.rollingUpdate.maxSurge: spec.strategy.rollingUpdate.maxSurge
            spec.rollout.strategy.rollingUpdate.maxUnavailable: spec.strategy.rollingUpdate.maxUnavailable
            spec.template.spec.minReadySeconds: spec.minReadySeconds
        - include:
            ruleSet: reference
            at: [spec.template.spec.bootstrap.configRef, spec.template.spec.infrastructureRef]
        - duration:
            hubPath: spec.template.spec.deletion.nodeDrainTimeoutSeconds
            spokePath: spec.template.spec.nodeDrainTimeout
            onFractionalSeconds: Truncate
            clamp: true
        - duration:
            hubPath: spec.template.spec.deletion.nodeVolumeDetachTimeoutSeconds
            spokePath: spec.template.spec.nodeVolumeDetachTimeout
            onFractionalSeconds: Truncate
            clamp: true
        - duration:
            hubPath: spec.template.spec.deletion.nodeDeletionTimeoutSeconds
            spokePath: spec.template.spec.nodeDeletionTimeout
            onFractionalSeconds: Truncate
            clamp: true

        # Each version has both kinds of status, and keeps the other's under that version's name.
        - renames:
            status.conditions: status.v1beta2.conditions
            status.availableReplicas: status.v1beta2.availableReplicas
            status.readyReplicas: status.v1beta2.readyReplicas
            status.upToDateReplicas: status.v1beta2.upToDateReplicas
            status.deprecated.v1beta1.conditions: status.conditions
            status.deprecated.v1beta1.availableReplicas: status.availableReplicas
            status.deprecated.v1beta1.readyReplicas: status.readyReplicas
            status.deprecated.v1beta1.unavailableReplicas: status.unavailableReplicas
            status.deprecated.v1beta1.updatedReplicas: status.updatedReplicas
        - omitEmpty: {existsOn: Hub}

  accept:
    - code: RejectedValue
      reason: A reference that is incomplete or malformed never worked. v1beta2 only says so earlier.
      paths:
        - spec.template.spec.bootstrap.configRef.kind
        - spec.template.spec.bootstrap.configRef.name
        - spec.template.spec.infrastructureRef.kind
        - spec.template.spec.infrastructureRef.name
    - code: UnfilledRequiredField
      reason: A reference that is incomplete or malformed never worked. v1beta2 only says so earlier.
      paths:
        - spec.template.spec.bootstrap.configRef.kind
        - spec.template.spec.bootstrap.configRef.name
        - spec.template.spec.infrastructureRef.kind
        - spec.template.spec.infrastructureRef.name
    - code: RejectedValue
      reason: Negative numbers never worked. v1beta2 only says so earlier.
      paths: [status.observedGeneration, spec.minReadySeconds]
    - code: RejectedResult
      reason: v1beta2 requires what Cluster API has always needed to make a Machine.
      paths:
        - spec
        - spec.rollout.strategy.type
        - spec.template
        - spec.template.spec
        - spec.template.spec.bootstrap
        - spec.template.spec.bootstrap.configRef.apiGroup
        - spec.template.spec.clusterName
        - spec.template.spec.infrastructureRef
        - spec.template.spec.infrastructureRef.apiGroup
