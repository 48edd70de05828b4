# Capsule's Tenant. What v1beta2 has as fields, v1beta1 keeps in annotations.
# https://github.com/projectcapsule/capsule/blob/v0.7.4/charts/capsule/crds/capsule.clastix.io_tenants.yaml
#
# The project's webhook also writes out three defaults that these rules leave unsaid: an owner's roles, status.state, and
# that wildcards are denied. It joins a role with a comma in it to the others, where these rules preserve it.
apiVersion: terasky.com/v1alpha1
kind: CRDConversionConfig
metadata:
  name: tenants.capsule.clastix.io
spec:
  targetCRD:
    name: tenants.capsule.clastix.io
  preservation: Annotations
  hubVersion: v1beta2
  spokes:
    - version: v1beta1
      hidden:
        hub:
          - spec.forceTenantPrefix
          - spec.ingressOptions.allowedClasses.default
          - spec.ingressOptions.allowedClasses.matchExpressions
          - spec.ingressOptions.allowedClasses.matchLabels
          - spec.podOptions
          - spec.priorityClasses.default
          - spec.priorityClasses.matchExpressions
          - spec.priorityClasses.matchLabels
          - spec.runtimeClasses
          - spec.storageClasses.default
          - spec.storageClasses.matchExpressions
          - spec.storageClasses.matchLabels
      rules:
        # Capsule also reads a key made of the owner's kind and name, but always writes this one.
        - itemMetadata:
            existsOn: Hub
            path: spec.owners[].clusterRoles
            annotation: "clusterrolenames.capsule.clastix.io/{{.index}}"
            separator: ","
        - toAnnotation:
            hubPath: spec.preventDeletion
            key: capsule.clastix.io/protected
            serialization: Presence
            restoreOnReverse: true
        - reason: False is said by there being no annotation. Of the spellings of true, the last is written.
          enumRemap:
            hubPath: spec.cordoned
            spokePath: metadata.annotations["capsule.clastix.io/cordon"]
            mapping:
              - {hub: true, spoke: "1"}
              - {hub: true, spoke: "t"}
              - {hub: true, spoke: "T"}
              - {hub: true, spoke: "TRUE"}
              - {hub: true, spoke: "True"}
              - {hub: true, spoke: "true"}
            onUnmappedHubValue: Drop
            onUnmappedSpokeValue: Drop
        - enumRemap:
            hubPath: spec.ingressOptions.allowWildcardHostnames
            spokePath: metadata.annotations["capsule.clastix.io/deny-wildcard"]
            mapping: [{hub: true, spoke: "false"}, {hub: false, spoke: "true"}]

        - listJoin:
            hubPath: spec.namespaceOptions.forbiddenLabels.denied
            spokePath: metadata.annotations["capsule.clastix.io/forbidden-namespace-labels"]
            separator: ","
        - listJoin:
            hubPath: spec.namespaceOptions.forbiddenAnnotations.denied
            spokePath: metadata.annotations["capsule.clastix.io/forbidden-namespace-annotations"]
            separator: ","
        - renames:
            spec.namespaceOptions.forbiddenLabels.deniedRegex:
              metadata.annotations["capsule.clastix.io/forbidden-namespace-labels-regexp"]
            spec.namespaceOptions.forbiddenAnnotations.deniedRegex:
              metadata.annotations["capsule.clastix.io/forbidden-namespace-annotations-regexp"]
        - reason: A spec stays, even if all that it had has gone into annotations.
          when: {hub: has(self.spec)}
          fill: {paths: [spec], existsOn: Spoke, value: {}}

  accept:
    - code: RejectedValue
      reason: v1beta1 cannot express the kinds that v1beta2 added.
      path: spec.owners[].proxySettings[].kind
    - code: AddedDefault
      reason: An owner without roles has the default ones in both versions.
      path: metadata.annotations
