# Crossplane's GCP NodePool. Ninety Terraform blocks, five deep, go from lists of one to objects.
# https://github.com/crossplane-contrib/provider-upjet-gcp/blob/v1.14.0/package/crds/container.gcp.upbound.io_nodepools.yaml
#
# Inside a list, the provider's webhook turns an absent block into a list with one empty item. These rules leave it
# absent.
apiVersion: terasky.com/v1alpha1
kind: CRDConversionConfig
metadata:
  name: nodepools.container.gcp.upbound.io
spec:
  targetCRD:
    name: nodepools.container.gcp.upbound.io
  preservation: Annotations
  hubVersion: v1beta2
  spokes:
    - version: v1beta1
      hidden:
        spoke:
          - spec.forProvider.nodeConfig[].index
          - spec.initProvider.nodeConfig[].index
          - status.atProvider.nodeConfig[].index
      rules:
        - include: {ruleSet: nodePool, at: [spec.forProvider, spec.initProvider, status.atProvider]}

  ruleSets:
    # A block with no other block inside it.
    - name: block
      rules:
        - objectToSingletonArray: {hubPath: ".", spokePath: ".", emptyAsObject: true}

    - name: nodePool
      rules:
        - include: {ruleSet: block, at: [autoscaling, management, placementPolicy, queuedProvisioning]}
        - objectToSingletonArray:
            hubPath: networkConfig
            spokePath: networkConfig
            emptyAsObject: true
            rules:
              - include: {ruleSet: block, at: [networkPerformanceConfig, podCidrOverprovisionConfig]}
        - objectToSingletonArray:
            hubPath: nodeConfig
            spokePath: nodeConfig
            emptyAsObject: true
            rules:
              - include: {ruleSet: nodeConfig}
        - objectToSingletonArray:
            hubPath: upgradeSettings
            spokePath: upgradeSettings
            emptyAsObject: true
            rules:
              - objectToSingletonArray:
                  hubPath: blueGreenSettings
                  spokePath: blueGreenSettings
                  emptyAsObject: true
                  rules:
                    - include: {ruleSet: block, at: [standardRolloutPolicy]}

    - name: nodeConfig
      rules:
        - include:
            ruleSet: block
            at:
              - advancedMachineFeatures
              - confidentialNodes
              - ephemeralStorageLocalSsdConfig
              - fastSocket
              - gcfsConfig
              - guestAccelerator[].gpuDriverInstallationConfig
              - guestAccelerator[].gpuSharingConfig
              - gvnic
              - hostMaintenancePolicy
              - kubeletConfig
              - linuxNodeConfig
              - localNvmeSsdBlockConfig
              - reservationAffinity
              - shieldedInstanceConfig
              - soleTenantConfig
              - workloadMetadataConfig
        - objectToSingletonArray:
            hubPath: containerdConfig
            spokePath: containerdConfig
            emptyAsObject: true
            rules:
              - objectToSingletonArray:
                  hubPath: privateRegistryAccessConfig
                  spokePath: privateRegistryAccessConfig
                  emptyAsObject: true
                  rules:
                    - include:
                        ruleSet: block
                        at: ["certificateAuthorityDomainConfig[].gcpSecretManagerCertificateConfig"]
