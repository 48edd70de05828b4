# cert-manager's Certificate. Four versions form a chain, so each change is written once.
# https://github.com/cert-manager/cert-manager/blob/v1.1.0/deploy/crds/crd-certificates.yaml
apiVersion: terasky.com/v1alpha1
kind: CRDConversionConfig
metadata:
  name: certificates.cert-manager.io
spec:
  targetCRD:
    name: certificates.cert-manager.io
  preservation: Annotations
  hubVersion: v1
  spokes:
    - version: v1beta1
      hidden: {}
      rules:
        - renames: {spec.emailAddresses: spec.emailSANs, spec.uris: spec.uriSANs}

    - version: v1alpha3
      against: v1beta1
      hidden: {}
      rules:
        - renames: {spec.privateKey.size: spec.keySize}
        - enumRemap:
            hubPath: spec.privateKey.algorithm
            spokePath: spec.keyAlgorithm
            mapping:
              - {hub: RSA, spoke: rsa}
              - {hub: ECDSA, spoke: ecdsa}
            onUnmappedHubValue: Keep
            onUnmappedSpokeValue: Keep
        - enumRemap:
            hubPath: spec.privateKey.encoding
            spokePath: spec.keyEncoding
            mapping:
              - {hub: PKCS1, spoke: pkcs1}
              - {hub: PKCS8, spoke: pkcs8}
            onUnmappedHubValue: Keep
            onUnmappedSpokeValue: Keep

    - version: v1alpha2
      against: v1alpha3
      hidden: {}
      rules:
        - renames: {spec.subject.organizations: spec.organization}

  accept:
    - code: RejectedResult
      reason: A Certificate without a spec never worked.
      path: spec
