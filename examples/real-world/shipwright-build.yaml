# Shipwright's Build. Three ways to name the source become a union, and two fields become parameters.
# https://github.com/shipwright-io/build/blob/v0.20.12/deploy/crds/shipwright.io_builds.yaml
#
# The project's webhook drops an empty dockerfile, a contextDir that has no source beside it, and all but one kind of
# value of a parameter. These rules keep them. Where a Build names several sources, the two may choose differently.
apiVersion: terasky.com/v1alpha1
kind: CRDConversionConfig
metadata:
  name: builds.shipwright.io
spec:
  targetCRD:
    name: builds.shipwright.io
  preservation: Annotations
  hubVersion: v1beta1
  spokes:
    - version: v1alpha1
      hidden:
        hub:
          - spec.nodeSelector
          - spec.output.platforms
          - spec.output.vulnerabilityScan
          - spec.runtimeClassName
          - spec.schedulerName
          - spec.source.git.depth
          - spec.strategy.stepResources
          - spec.tolerations
        spoke:
          - spec.builder.annotations
          - spec.builder.credentials
          - spec.builder.insecure
          - spec.builder.labels
          - spec.builder.timestamp
          - spec.sources[].url
          - spec.strategy.apiVersion
          - spec.volumes[].description
      rules:
        - switch:
            cases:
              - when:
                  hub: self.spec.source.type == 'Local'
                  spoke: self.spec.sources.exists(source, source.type == 'LocalCopy')
                rules:
                  - constant: {path: spec.source.type, existsOn: Hub, value: Local}
                  - listItem: {hubPath: spec.source.local, spokePath: spec.sources, listOn: Spoke, match: {type: LocalCopy}}
                  - reason: v1alpha1 requires a source, even beside a local copy.
                    fill: {paths: [spec.source], existsOn: Spoke, value: {}}

              - when:
                  hub: self.spec.source.type == 'OCI'
                  spoke: has(self.spec.source.bundleContainer)
                rules:
                  - constant: {path: spec.source.type, existsOn: Hub, value: OCI}
                  - renames:
                      spec.source.ociArtifact.image: spec.source.bundleContainer.image
                      spec.source.ociArtifact.prune: spec.source.bundleContainer.prune
                  - scalarToObject: {hubPath: spec.source.ociArtifact.pullSecret, spokePath: spec.source.credentials, key: name}

              - when:
                  spoke: has(self.spec.source.url)
                rules:
                  - constant: {path: spec.source.type, existsOn: Hub, value: Git}
                  - renames: {spec.source.git.url: spec.source.url, spec.source.git.revision: spec.source.revision}
                  - scalarToObject: {hubPath: spec.source.git.cloneSecret, spokePath: spec.source.credentials, key: name}

        - listItem:
            hubPath: spec.paramValues
            spokePath: spec.dockerfile
            listOn: Hub
            match: {name: dockerfile}
            valueKey: value
        - listItem:
            hubPath: spec.paramValues
            spokePath: spec.builder.image
            listOn: Hub
            match: {name: builder-image}
            valueKey: value

        - scalarToObject: {hubPath: spec.output.pushSecret, spokePath: spec.output.credentials, key: name}
        - scalarToObject: {hubPath: spec.trigger.triggerSecret, spokePath: spec.trigger.secretRef, key: name}

        - reason: Only the text "true" means true.
          enumRemap:
            hubPath: spec.retention.atBuildDeletion
            spokePath: metadata.annotations["build.shipwright.io/build-run-deletion"]
            mapping:
              - {hub: true, spoke: "true"}
              - {hub: false, spoke: "false"}
            onUnmappedSpokeValue: Fallback
            fallback: {hub: false, spoke: "false"}

  accept:
    - code: RejectedValue
      reason: Limits this high are not used in practice.
      paths: [spec.retention.failedLimit, spec.retention.succeededLimit]
    - code: UnfilledRequiredField
      reason: Only v1beta1 allows a local source without a name.
      path: spec.sources[].name
    - code: DifferingDefault
      reason: An empty name means no Secret, as an absent one does.
      paths:
        - spec.source.ociArtifact.pullSecret
        - spec.source.git.cloneSecret
        - spec.output.pushSecret
        - spec.trigger.triggerSecret
    - code: RejectedResult
      reason: Only v1beta1 allows a Build with no source, and only v1alpha1 a source that names nothing.
      paths: [spec.source, spec.source.type]
