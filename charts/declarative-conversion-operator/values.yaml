# docs/reference/values.md in the project's repository describes every value.

nameOverride: ""
fullnameOverride: ""
commonLabels: {}
imagePullSecrets: []

image:
  # Where you pushed the two images.
  registry: ""
  pullPolicy: IfNotPresent
  # A digest wins over a tag. An empty tag is the chart's appVersion.
  manager:
    repository: declarative-conversion-operator
    tag: ""
    digest: ""
  webhookServer:
    repository: declarative-conversion-webhook-server
    tag: ""
    digest: ""

crds:
  # Install the CRDs, and update them before every upgrade.
  install: true

features:
  crossplane:
    enabled: true
    # Keep an XRD's wiring through someone else's write.
    conversionGuard:
      enabled: true
  nativeCRD:
    enabled: true
  # Serve the rules that a CRD or an XRD carries in its own annotation.
  packagedRules:
    enabled: false

# The operator.
manager:
  replicaCount: 1
  leaderElection:
    enabled: true
  # If not empty, servers may run only here and in the release's namespace, and the operator has no right on Secrets
  # or workloads anywhere else.
  webhookServerNamespaces: []
  resources:
    requests:
      cpu: 10m
      memory: 64Mi
    limits:
      memory: 256Mi
  podDisruptionBudget:
    enabled: false
    minAvailable: 1
  extraArgs: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
  podLabels: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  # If empty, replicas prefer different nodes.
  topologySpreadConstraints: []
  # For a cluster whose apiserver cannot reach the addresses of pods. Choose ports that are free on the nodes.
  hostNetwork: false
  dnsPolicy: ""
  ports: {admission: 9443, metrics: 8080, probes: 8081}
  runtimeClassName: ""
  # These replace single fields of the restricted defaults.
  podSecurityContext: {}
  securityContext: {}
  deploymentAnnotations: {}
  updateStrategy: {}
  # 0 is the default.
  maxConcurrentReconciles: 0

# The Jobs that update the CRDs and guard an uninstall. They are scheduled like the operator.
hooks:
  resources:
    requests:
      cpu: 10m
      memory: 32Mi
    limits:
      memory: 256Mi
  podLabels: {}
  podAnnotations: {}

rbac:
  create: true

serviceAccount:
  create: true
  name: ""
  webhookServerName: ""
  annotations: {}

# The operator issues both certificates itself, unless one of the next three values, or an issuerRef or a secretName
# in a certificate's own block, says otherwise.
certManager:
  issuerRef:
    name: ""
    kind: ClusterIssuer
    # Of an external issuer.
    group: ""
  selfSigned:
    enabled: false
openShiftServiceCA:
  enabled: false

admissionWebhook:
  enabled: true
  failurePolicy: Fail
  certificate:
    issuerRef: {}
    secretName: ""
    # For cert-manager only.
    duration: 8760h
    renewBefore: 720h
    dnsNames: []

# The one ConversionWebhookServer that the chart creates.
conversionWebhookServer:
  create: true
  # An upgrade cannot change these two.
  name: default
  namespace: ""
  default: true
  replicaCount: 2
  autoscaling:
    enabled: false
    minReplicas: 2
    maxReplicas: 10
    targetCPUUtilizationPercentage: 75
  podDisruptionBudget:
    enabled: true
    minAvailable: 1
  sharding:
    enabled: false
    weight: 1
  resources:
    requests:
      cpu: 50m
      memory: 64Mi
    limits:
      # Four times the largest request. Under a lower limit, the pods accept only smaller requests.
      memory: 256Mi
  certificate:
    issuerRef: {}
    secretName: ""
    duration: 2160h
    renewBefore: 360h
    dnsNames: []
  service:
    type: ClusterIP
    port: 443
    annotations: {}
  cacheSelector: {}
  extraArgs: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
  podLabels: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  # If empty, replicas prefer different nodes.
  topologySpreadConstraints: []
  # For a cluster whose apiserver cannot reach the addresses of pods. Choose ports that are free on the nodes.
  hostNetwork: false
  dnsPolicy: ""
  ports: {}
  runtimeClassName: ""
  # These replace single fields of the restricted defaults.
  podSecurityContext: {}
  securityContext: {}
  deploymentAnnotations: {}
  # As in a ConversionWebhookServer.
  rollout: {}
  startupProbe: {}
  # Empty is the default.
  maxRequestBytes: ""
  requestTimeout: ""

# What a StorageMigration may do.
migration:
  # The CRDs whose objects the operator may rewrite.
  crds: []
  # The kinds in which a migration may rewrite ownerReferences, such as configmaps or deployments.apps. The operator gets
  # the right to read, patch and delete every object of each.
  ownerReferences: []
  hooks:
    # Where a migration's Jobs run. Without it, none does.
    namespace: ""
    serviceAccounts: []
    defaultServiceAccount: ""
    # null leaves it to the platform.
    runAsUser: 65532
    awxHosts: []

networkPolicy:
  enabled: false
  # NetworkPolicyPeers that may reach the operator's metrics, and the server's. Empty admits anyone.
  metrics:
    allowedPeers: []
  webhookServerMetrics:
    allowedPeers: []
  # NetworkPolicyEgressRules for the operator and the server. Empty allows all. They must let the pods reach the apiserver.
  egress: []

metrics:
  enabled: true
  serviceMonitor:
    enabled: false
    # Empty is the release's.
    namespace: ""
    interval: 30s
    relabelings: []
    metricRelabelings: []
    labels: {}
  prometheusRule:
    enabled: false
    labels: {}
    # Where you publish docs/runbooks.md. Alerts link to their sections of it.
    runbookURL: ""
    # The names of alerts to leave out.
    disabled: []
    # Empty is each alert's default.
    propagationLagFor: ""
    workqueueDepthThreshold: ""
    workqueueBacklogFor: ""
    reconcileErrorRateThreshold: ""

dashboards:
  enabled: false
  labels: {}
