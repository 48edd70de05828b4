# Karpenter's NodePool. What consolidateAfter means depends on the policy beside it.
# https://github.com/kubernetes-sigs/karpenter/blob/v1.0.9/pkg/apis/crds/karpenter.sh_nodepools.yaml
#
# The project's webhook takes a missing group and kind of a node class from the provider. It has annotations of its
# own for the kubelet and the node class, where these rules use preservation, and it lets a v1beta1 client set stored-
# version-migrated.
apiVersion: terasky.com/v1alpha1
kind: CRDConversionConfig
metadata:
  name: nodepools.karpenter.sh
spec:
  targetCRD:
    name: nodepools.karpenter.sh
  preservation: Annotations
  hubVersion: v1
  spokes:
    - version: v1beta1
      hidden:
        hub:
          - 'metadata.annotations["karpenter.sh/stored-version-migrated"]'
          - spec.disruption.budgets[].reasons
          - spec.template.spec.terminationGracePeriod
        spoke: [spec.template.spec.kubelet, spec.template.spec.resources]
      rules:
        - renames: {spec.template.spec.expireAfter: spec.disruption.expireAfter}
        # A provider knows the version of its node classes, and would add it to `versions`.
        - reference: {hubPath: spec.template.spec.nodeClassRef, spokePath: spec.template.spec.nodeClassRef}
        - delete:
            path: metadata.annotations["karpenter.sh/stored-version-migrated"]
            existsOn: Hub

        - enumRemap:
            path: spec.disruption.consolidationPolicy
            mapping:
              - {hub: WhenEmptyOrUnderutilized, spoke: WhenUnderutilized}
              - {hub: WhenEmpty, spoke: WhenEmpty}
        - switch:
            cases:
              # v1beta1 allows no delay under this policy. One that was set through v1 is preserved.
              - when:
                  hub: self.spec.disruption.consolidationPolicy == 'WhenEmptyOrUnderutilized'
                  spoke: self.spec.disruption.consolidationPolicy == 'WhenUnderutilized'
                rules:
                  - constant: {path: spec.disruption.consolidateAfter, existsOn: Hub, value: 0s}
              - rules:
                  - renames: {spec.disruption.consolidateAfter: spec.disruption.consolidateAfter}
                  - fill: {paths: [spec.disruption.consolidateAfter], existsOn: Hub, value: Never}

  accept:
    - code: DifferingDefault
      reason: Both defaults mean that a node is consolidated at once.
      path: spec.disruption
    - code: UnlistedGroup
      reason: Only the provider knows the version.
      path: spec.template.spec.nodeClassRef.group
    - code: UnfilledRequiredField
      reason: Only the provider knows the usual kind.
      path: spec.template.spec.nodeClassRef.kind
    - code: AddedDefault
      reason: Both versions let nodes expire after 720 hours.
      path: spec.template
