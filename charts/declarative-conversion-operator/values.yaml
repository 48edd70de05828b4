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
  nativeCRD:
    enabled: true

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

metrics:
  enabled: true
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  prometheusRule:
    enabled: false
    labels: {}
    # Where you publish docs/runbooks.md. Alerts link to their sections of it.
    runbookURL: ""
    # The names of alerts to leave out.
    disabled: []

dashboards:
  enabled: false
  labels: {}
