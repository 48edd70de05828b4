# External Secrets' ExternalSecret. Sources that v1alpha1 cannot express are hidden from it, and keep their places.
# https://github.com/external-secrets/external-secrets/blob/v0.14.4/config/crds/bases/external-secrets.io_externalsecrets.yaml
#
# The project's webhook loses conversionStrategy in dataFrom, and the entries whose key is empty. These rules keep
# both.
apiVersion: terasky.com/v1alpha1
kind: CRDConversionConfig
metadata:
  name: externalsecrets.external-secrets.io
spec:
  targetCRD:
    name: externalsecrets.external-secrets.io
  preservation: Annotations
  hubVersion: v1beta1
  spokes:
    - version: v1alpha1
      hidden:
        hub:
          - spec.data[].remoteRef.decodingStrategy
          - spec.data[].remoteRef.metadataPolicy
          - spec.data[].sourceRef
          - spec.dataFrom[].extract.decodingStrategy
          - spec.dataFrom[].extract.metadataPolicy
          - spec.dataFrom[].find
          - spec.dataFrom[].rewrite
          - spec.dataFrom[].sourceRef
          - spec.target.deletionPolicy
          - spec.target.template.mergePolicy
          - spec.target.template.templateFrom[].configMap.items[].templateAs
          - spec.target.template.templateFrom[].literal
          - spec.target.template.templateFrom[].secret.items[].templateAs
          - spec.target.template.templateFrom[].target
      rules:
        - forEach:
            hubItemsPath: spec.dataFrom
            spokeItemsPath: spec.dataFrom
            filter:
              hub: has(self.extract.key)
            rules:
              - renames: {extract: "."}

  accept:
    - code: DifferingDefault
      reason: v1beta1 changed these defaults on purpose.
      paths: [spec.target, spec.target.template.engineVersion]
    - code: RejectedValue
      reason: v1alpha1 cannot express what v1beta1 added. Such an object can still be read at v1alpha1.
      paths: [spec.target.creationPolicy, "spec.target.template.templateFrom[]"]
    - code: UnfilledRequiredField
      reason: Only v1beta1 lets each entry name a store of its own.
      path: spec.secretStoreRef
