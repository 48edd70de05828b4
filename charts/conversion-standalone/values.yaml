# The name that `convctl package --standalone --name` was given. Every object is called so. Required.
name: ""
# The names of the CRDs to serve, such as looms.example.com. Required.
crds: []

image:
  # Where you have pushed the webhook server, without a tag. Required.
  repository: ""
  # A digest wins over a tag. An empty tag is the chart's appVersion.
  tag: ""
  digest: ""
  pullPolicy: ""
imagePullSecrets: []

# If set, the pods mount their certificate from this Secret and write nothing. Whatever fills it must write each CRD's
# caBundle too.
certificateSecret: ""
serviceAnnotations: {}

replicaCount: 2
updateStrategy:
  rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
resources:
  requests: {cpu: 10m, memory: 32Mi}
  # Four times the largest request. Under a lower limit, lower --max-request-bytes too.
  limits: {memory: 256Mi}
extraArgs: []
extraEnv: []

# For a cluster whose apiserver cannot reach the addresses of pods. Choose ports that are free on the nodes. If no node is
# spare, an upgrade also needs maxUnavailable: 1.
hostNetwork: false
dnsPolicy: ""
ports: {conversion: 9443, metrics: 8443}

podLabels: {}
podAnnotations: {}
podSecurityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
runtimeClassName: ""
