# For each file of examples/real-world: its versions' schemas in the shorthand of fixture.rs, and objects. A row has a
# version and a spec, and then another version and the spec that it must show.
capi-machinehealthcheck:
  schemas:
    v1beta2:
      spec:
        checks: {nodeStartupTimeoutSeconds: integer, unhealthyNodeConditions: [{type: string, timeoutSeconds: integer}]}
        remediation:
          triggerIf: {unhealthyLessThanOrEqualTo: intOrString, unhealthyInRange: {$type: string, $minLength: 1}}
          templateRef: {apiVersion: string, kind: string, name: string}
      status: {conditions: [{type: string}], deprecated: {v1beta1: {conditions: [{type: string}]}}}
    v1beta1: &oldCheck
      spec:
        nodeStartupTimeout: string
        unhealthyConditions: [{type: string, timeout: string}]
        maxUnhealthy: intOrString
        unhealthyRange: string
        remediationTemplate: {apiVersion: string, kind: string, name: string, namespace: string}
      status: {conditions: [{type: string}], v1beta2: {conditions: [{type: string}]}}
    v1alpha4: *oldCheck
    v1alpha3: *oldCheck
  objects:
    - - v1alpha3
      - nodeStartupTimeout: 2m0.5s
        unhealthyConditions: [{type: Ready, timeout: 300s}]
        maxUnhealthy: 40%
        unhealthyRange: "[1-3]"
        remediationTemplate: {apiVersion: repair.test/v1, kind: Reboot, name: soft, namespace: other}
        $status: {conditions: [{type: Old}], v1beta2: {conditions: [{type: New}]}}
      - v1beta2
      - checks: {nodeStartupTimeoutSeconds: 120, unhealthyNodeConditions: [{type: Ready, timeoutSeconds: 300}]}
        remediation:
          triggerIf: {unhealthyLessThanOrEqualTo: 40%, unhealthyInRange: "[1-3]"}
          templateRef: {apiVersion: repair.test/v1, kind: Reboot, name: soft}
        $status: {conditions: [{type: New}], deprecated: {v1beta1: {conditions: [{type: Old}]}}}
    - [v1beta1, {unhealthyRange: "", maxUnhealthy: 1}, v1beta2, {remediation: {triggerIf: {unhealthyLessThanOrEqualTo: 1}}}]

capi-machinedeployment:
  schemas:
    v1beta2:
      spec:
        deletion: {$minProperties: 1, order: {$type: string, $enum: [Oldest]}}
        machineNaming: {template: string}
        remediation: {maxInFlight: intOrString}
        rollout: {after: string, strategy: {type: string, rollingUpdate: {maxSurge: intOrString, maxUnavailable: intOrString}}}
        template:
          spec:
            minReadySeconds: integer
            bootstrap: {configRef: &groupRef {apiGroup: string, kind: string}}
            infrastructureRef: *groupRef
            deletion: {nodeDrainTimeoutSeconds: integer, nodeVolumeDetachTimeoutSeconds: integer, nodeDeletionTimeoutSeconds: integer}
      status:
        <<: &newCounts {conditions: [{type: string}], availableReplicas: integer, readyReplicas: integer, upToDateReplicas: integer}
        deprecated:
          v1beta1: &oldCounts
            {conditions: [{type: string}], availableReplicas: integer, readyReplicas: integer, unavailableReplicas: integer, updatedReplicas: integer}
    v1beta1:
      spec:
        minReadySeconds: integer
        machineNamingStrategy: {template: string}
        rolloutAfter: string
        strategy:
          type: string
          remediation: {maxInFlight: intOrString}
          rollingUpdate: {deletePolicy: string, maxSurge: intOrString, maxUnavailable: intOrString}
        template:
          spec:
            bootstrap: {configRef: &versionRef {apiVersion: string, kind: string}}
            infrastructureRef: *versionRef
            nodeDrainTimeout: string
            nodeVolumeDetachTimeout: string
            nodeDeletionTimeout: string
      status: {<<: *oldCounts, v1beta2: *newCounts}
  objects:
    - - v1beta1
      - minReadySeconds: 5
        strategy: {type: RollingUpdate, rollingUpdate: {deletePolicy: "", maxSurge: 1}}
        template:
          spec:
            infrastructureRef: {apiVersion: metal.test/v1beta1, kind: Rack}
            nodeDrainTimeout: 1m
            nodeVolumeDetachTimeout: 2s
            nodeDeletionTimeout: 3s
        $status: {readyReplicas: 1, v1beta2: {readyReplicas: 2}}
      - v1beta2
      - rollout: {strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1}}}
        template:
          spec:
            minReadySeconds: 5
            infrastructureRef: {apiGroup: metal.test, kind: Rack}
            deletion: {nodeDrainTimeoutSeconds: 60, nodeVolumeDetachTimeoutSeconds: 2, nodeDeletionTimeoutSeconds: 3}
        $status: {readyReplicas: 2, deprecated: {v1beta1: {readyReplicas: 1}}}

capsule-tenant:
  schemas:
    v1beta2:
      spec:
        owners: [{name: string, clusterRoles: [string]}]
        preventDeletion: boolean
        cordoned: boolean
        ingressOptions: {scope: string, allowWildcardHostnames: boolean}
        namespaceOptions: {quota: integer, forbiddenLabels: &denied {denied: [string], deniedRegex: string}, forbiddenAnnotations: *denied}
    v1beta1:
      spec: {owners: [{name: string}], ingressOptions: {scope: string}, namespaceOptions: {quota: integer}}
  objects:
    - - v1beta2
      - owners: [{name: ann, clusterRoles: [admin, view]}]
        preventDeletion: true
        cordoned: true
        ingressOptions: {allowWildcardHostnames: true}
        namespaceOptions: {forbiddenLabels: {denied: [a, b], deniedRegex: ^c}, forbiddenAnnotations: {denied: [d]}}
      - v1beta1
      - owners: [{name: ann}]
        $annotations:
          clusterrolenames.capsule.clastix.io/0: admin,view
          capsule.clastix.io/protected: "true"
          capsule.clastix.io/cordon: "true"
          capsule.clastix.io/deny-wildcard: "false"
          capsule.clastix.io/forbidden-namespace-labels: a,b
          capsule.clastix.io/forbidden-namespace-labels-regexp: ^c
          capsule.clastix.io/forbidden-namespace-annotations: d
    - [v1beta2, {cordoned: true}, v1beta1, {$emptySpec: true, $annotations: {capsule.clastix.io/cordon: "true"}}]

cert-manager-certificate:
  schemas:
    v1:
      spec: {emailAddresses: [string], uris: [string], subject: {organizations: [string]}, privateKey: {size: integer, algorithm: string, encoding: string}}
    v1beta1:
      spec: {emailSANs: [string], uriSANs: [string], subject: {organizations: [string]}, privateKey: {size: integer, algorithm: string, encoding: string}}
    v1alpha3:
      spec: {emailSANs: [string], uriSANs: [string], subject: {organizations: [string]}, keySize: integer, keyAlgorithm: string, keyEncoding: string}
    v1alpha2:
      spec: {emailSANs: [string], uriSANs: [string], organization: [string], keySize: integer, keyAlgorithm: string, keyEncoding: string}
  objects:
    - - v1alpha2
      - {emailSANs: [a@shop.test], uriSANs: ["urn:a"], organization: [Shop], keySize: 256, keyAlgorithm: ecdsa, keyEncoding: pkcs8}
      - v1
      - {emailAddresses: [a@shop.test], uris: ["urn:a"], subject: {organizations: [Shop]}, privateKey: {size: 256, algorithm: ECDSA, encoding: PKCS8}}

external-secrets-externalsecret:
  schemas:
    v1beta1: {spec: {dataFrom: [{extract: {key: string}, find: {path: string}}]}}
    v1alpha1: {spec: {dataFrom: [{key: string}]}}
  objects:
    - [v1beta1, {dataFrom: [{find: {path: shop}}, {extract: {key: till}}]}, v1alpha1, {dataFrom: [{key: till}]}]

karpenter-nodepool:
  schemas:
    v1:
      spec:
        template: {spec: {expireAfter: string, nodeClassRef: {group: string, kind: string, name: string}}}
        disruption: {consolidationPolicy: string, consolidateAfter: string}
    v1beta1:
      spec:
        template: {spec: {nodeClassRef: {apiVersion: string, kind: string, name: string}}}
        disruption: {expireAfter: string, consolidationPolicy: string, consolidateAfter: string}
  objects:
    - - v1beta1
      - template: {spec: {nodeClassRef: {apiVersion: cloud.test/v1, kind: Class, name: small}}}
        disruption: {expireAfter: 24h, consolidationPolicy: WhenEmpty}
      - v1
      - template: {spec: {expireAfter: 24h, nodeClassRef: {group: cloud.test, kind: Class, name: small}}}
        disruption: {consolidationPolicy: WhenEmpty, consolidateAfter: Never}
    - - v1
      - disruption: {consolidationPolicy: WhenEmptyOrUnderutilized, consolidateAfter: 5m}
        $annotations: {karpenter.sh/stored-version-migrated: "true"}
      - v1beta1
      - disruption: {consolidationPolicy: WhenUnderutilized}

kubebuilder-cronjob:
  schemas:
    v1: {spec: {schedule: string}}
    v2: {spec: {schedule: {minute: string, hour: string, dayOfMonth: string, month: string, dayOfWeek: string}}}
  objects:
    - [v1, {schedule: "15 3 * * 1"}, v2, {schedule: {minute: "15", hour: "3", dayOfWeek: "1"}}]
    - [v2, {schedule: {hour: "3"}}, v1, {schedule: "* 3 * * *"}]
    - [v1, {schedule: "@hourly"}, v2, {$none: true}]

metallb-bgppeer:
  schemas:
    v1beta2: {spec: {peerAddress: string, vrf: string}}
    v1beta1: {spec: {peerAddress: string}}
  objects:
    - [v1beta2, {peerAddress: 192.0.2.1, vrf: red}, v1beta1, {peerAddress: 192.0.2.1}]

otel-collector:
  schemas:
    v1beta1:
      spec:
        config: {receivers: {$open: true}, exporters: {$open: true}, service: {pipelines: {$open: true}}}
        autoscaler: {minReplicas: integer, maxReplicas: integer}
        daemonSetUpdateStrategy: {type: string}
        observability: {metrics: {disablePrometheusAnnotations: boolean}}
        targetAllocator:
          filterStrategy: string
          observability: {metrics: {disablePrometheusAnnotations: boolean}}
          prometheusCR: {podMonitorSelector: {matchLabels: {"*": string}}, serviceMonitorSelector: {matchLabels: {"*": string}}}
    v1alpha1:
      spec:
        config: string
        minReplicas: integer
        maxReplicas: integer
        autoscaler: {minReplicas: integer, maxReplicas: integer}
        updateStrategy: {type: string}
        observability: {metrics: {DisablePrometheusAnnotations: boolean}}
        targetAllocator:
          filterStrategy: string
          observability: {metrics: {DisablePrometheusAnnotations: boolean}}
          prometheusCR: {podMonitorSelector: {"*": string}, serviceMonitorSelector: {"*": string}}
  objects:
    - - v1alpha1
      - config: "receivers: {tap: {}} # the only one"
        minReplicas: 2
        maxReplicas: 5
        updateStrategy: {type: OnDelete}
        observability: {metrics: {DisablePrometheusAnnotations: true}}
        targetAllocator: {filterStrategy: unheard-of, prometheusCR: {podMonitorSelector: {app: till}}}
      - v1beta1
      - config: {receivers: {tap: {}}, exporters: {}, service: {pipelines: {}}}
        autoscaler: {minReplicas: 2, maxReplicas: 5}
        daemonSetUpdateStrategy: {type: OnDelete}
        observability: {metrics: {disablePrometheusAnnotations: true}}
        targetAllocator:
          filterStrategy: ""
          prometheusCR: {podMonitorSelector: {matchLabels: {app: till}}, serviceMonitorSelector: {}}

prometheus-alertmanagerconfig:
  schemas:
    v1alpha1:
      spec:
        muteTimeIntervals: [{name: string}]
        route: {matchers: &oldMatchers [{name: string, matchType: string, regex: boolean}], routes: [any]}
        inhibitRules: [{sourceMatch: *oldMatchers , targetMatch: *oldMatchers }]
    v1beta1:
      spec:
        timeIntervals: [{name: string}]
        route: {matchers: &matchers [{name: string, matchType: string}], routes: [any]}
        inhibitRules: [{sourceMatch: *matchers , targetMatch: *matchers }]
  objects:
    - - v1alpha1
      - muteTimeIntervals: [{name: night}]
        route: {matchers: [{name: a}], routes: [{routes: [{matchers: [{name: b, regex: true}]}]}]}
        inhibitRules: [{sourceMatch: [{name: c, regex: true, matchType: "!="}]}]
      - v1beta1
      - timeIntervals: [{name: night}]
        route: {matchers: [{name: a, matchType: "="}], routes: [{routes: [{matchers: [{name: b, matchType: "=~"}]}]}]}
        inhibitRules: [{sourceMatch: [{name: c, matchType: "!="}]}]

shipwright-build:
  schemas:
    v1beta1:
      spec:
        source:
          type: string
          local: {name: string}
          ociArtifact: {image: string, prune: string, pullSecret: string}
          git: {url: string, revision: string, cloneSecret: string}
        paramValues: [{name: string, value: string}]
        output: {pushSecret: string}
        trigger: {triggerSecret: string}
        retention: {atBuildDeletion: boolean}
    v1alpha1:
      spec:
        source: {url: string, revision: string, credentials: {name: string}, bundleContainer: {image: string, prune: string}}
        sources: [{type: string, name: string}]
        paramValues: [{name: string, value: string}]
        dockerfile: string
        builder: {image: string}
        output: {credentials: {name: string}}
        trigger: {secretRef: {name: string}}
  objects:
    - - v1alpha1
      - source: {url: "git://shop.test/till", revision: main, credentials: {name: clone}}
        dockerfile: Containerfile
        builder: {image: mason}
        output: {credentials: {name: push}}
        trigger: {secretRef: {name: hook}}
        $annotations: {build.shipwright.io/build-run-deletion: "true"}
      - v1beta1
      - source: {type: Git, git: {url: "git://shop.test/till", revision: main, cloneSecret: clone}}
        paramValues: [{name: dockerfile, value: Containerfile}, {name: builder-image, value: mason}]
        output: {pushSecret: push}
        trigger: {triggerSecret: hook}
        retention: {atBuildDeletion: true}
    - - v1beta1
      - source: {type: OCI, ociArtifact: {image: bundle, prune: Never, pullSecret: pull}}
      - v1alpha1
      - source: {bundleContainer: {image: bundle, prune: Never}, credentials: {name: pull}}
    - [v1beta1, {source: {type: Local, local: {name: here}}}, v1alpha1, {source: {}, sources: [{type: LocalCopy, name: here}]}]

upjet-gcp-nodepool:
  schemas:
    v1beta2:
      spec:
        forProvider: &hubPool
          autoscaling: &one {x: string}
          management: *one
          placementPolicy: *one
          queuedProvisioning: *one
          networkConfig: {networkPerformanceConfig: *one, podCidrOverprovisionConfig: *one }
          upgradeSettings: {blueGreenSettings: {standardRolloutPolicy: *one }}
          nodeConfig:
            advancedMachineFeatures: *one
            confidentialNodes: *one
            ephemeralStorageLocalSsdConfig: *one
            fastSocket: *one
            gcfsConfig: *one
            gvnic: *one
            hostMaintenancePolicy: *one
            kubeletConfig: *one
            linuxNodeConfig: *one
            localNvmeSsdBlockConfig: *one
            reservationAffinity: *one
            shieldedInstanceConfig: *one
            soleTenantConfig: *one
            workloadMetadataConfig: *one
            guestAccelerator: [{gpuDriverInstallationConfig: *one, gpuSharingConfig: *one }]
            containerdConfig:
              {privateRegistryAccessConfig: {certificateAuthorityDomainConfig: [{gcpSecretManagerCertificateConfig: *one }]}}
        initProvider: *hubPool
      status: {atProvider: *hubPool }
    v1beta1:
      spec:
        forProvider: &spokePool
          autoscaling: &list [{x: string}]
          management: *list
          placementPolicy: *list
          queuedProvisioning: *list
          networkConfig: [{networkPerformanceConfig: *list, podCidrOverprovisionConfig: *list }]
          upgradeSettings: [{blueGreenSettings: [{standardRolloutPolicy: *list }]}]
          nodeConfig:
          -
            advancedMachineFeatures: *list
            confidentialNodes: *list
            ephemeralStorageLocalSsdConfig: *list
            fastSocket: *list
            gcfsConfig: *list
            gvnic: *list
            hostMaintenancePolicy: *list
            kubeletConfig: *list
            linuxNodeConfig: *list
            localNvmeSsdBlockConfig: *list
            reservationAffinity: *list
            shieldedInstanceConfig: *list
            soleTenantConfig: *list
            workloadMetadataConfig: *list
            guestAccelerator: [{gpuDriverInstallationConfig: *list, gpuSharingConfig: *list }]
            containerdConfig:
              [{privateRegistryAccessConfig: [{certificateAuthorityDomainConfig: [{gcpSecretManagerCertificateConfig: *list }]}]}]
        initProvider: *spokePool
      status: {atProvider: *spokePool }
  objects:
    - - v1beta1
      - forProvider:
          autoscaling: [{x: a}]
          nodeConfig: [{gvnic: [], guestAccelerator: [{gpuSharingConfig: [{x: b}]}]}]
        $status: {atProvider: {upgradeSettings: [{blueGreenSettings: [{standardRolloutPolicy: [{x: c}]}]}]}}
      - v1beta2
      - forProvider:
          autoscaling: {x: a}
          nodeConfig: {gvnic: {}, guestAccelerator: [{gpuSharingConfig: {x: b}}]}
        $status: {atProvider: {upgradeSettings: {blueGreenSettings: {standardRolloutPolicy: {x: c}}}}}
