# MetalLB's BGPPeer. The newer version only adds fields, so it needs no rule: preservation keeps them.
# https://github.com/metallb/metallb/blob/v0.16.1/config/crd/bases/metallb.io_bgppeers.yaml
apiVersion: terasky.com/v1alpha1
kind: CRDConversionConfig
metadata:
  name: bgppeers.metallb.io
spec:
  targetCRD:
    name: bgppeers.metallb.io
  preservation: Annotations
  hubVersion: v1beta2
  spokes:
    - version: v1beta1
      hidden:
        hub:
          - spec.connectTime
          - spec.disableMP
          - spec.dualStackAddressFamily
          - spec.dynamicASN
          - spec.enableGracefulRestart
          - spec.interface
          - spec.localASN
          - spec.passwordSecret
          - spec.vrf

  accept:
    - code: RejectedValue
      reason: v1beta2 also allows selectors without values, such as Exists.
      paths: ["spec.nodeSelectors[].matchExpressions[].values", spec.peerPort]
    - code: DifferingDefault
      reason: MetalLB takes no port for 179.
      path: spec.peerPort
    - code: UnfilledRequiredField
      reason: v1beta2 also allows selectors without values, such as Exists.
      path: spec.nodeSelectors[].matchExpressions[].values
    - code: UnfilledRequiredField
      reason: v1beta2 has other ways to name the peer, which v1beta1 cannot express.
      paths: [spec.peerASN, spec.peerAddress]
