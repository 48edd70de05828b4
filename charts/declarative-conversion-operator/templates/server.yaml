{{- $server := .Values.conversionWebhookServer }}
{{- if $server.create }}
{{- $image := list . "webhookServer" }}
apiVersion: terasky.com/v1alpha1
kind: ConversionWebhookServer
metadata:
  name: {{ quote $server.name }}
  labels: {{- include "dco.labels" . | nindent 4 }}
  annotations:
    # Argo CD then deletes it before the operator, which has to remove its finalizer.
    argocd.argoproj.io/sync-wave: "1"
spec:
  default: {{ eq $server.default true }}
  namespace: {{ include "dco.serverNamespace" . | quote }}
  serviceAccountName: {{ include "dco.serverAccount" . | quote }}
  image:
    repository: {{ include "dco.repository" $image | quote }}
    {{- with .Values.image.webhookServer.digest }}
    digest: {{ quote . }}
    {{- else }}
    tag: {{ include "dco.tag" $image | quote }}
    {{- end }}
    pullPolicy: {{ .Values.image.pullPolicy | default "IfNotPresent" | quote }}
  {{- with include "dco.pullSecrets" . }}{{ nindent 2 . }}{{ end }}
  {{- if ($server.autoscaling).enabled }}
  autoscaling: {{- omit $server.autoscaling "enabled" | toYaml | nindent 4 }}
  {{- else if hasKey $server "replicaCount" }}
  replicas: {{ int $server.replicaCount }}
  {{- end }}
  {{- if ($server.podDisruptionBudget).enabled }}
  podDisruptionBudget: {{- include "dco.budget" $server.podDisruptionBudget | nindent 4 }}
  {{- end }}
  {{- if ($server.sharding).enabled }}
  sharding: {{- toYaml $server.sharding | nindent 4 }}
  {{- end }}
  {{- $certificate := include "dco.certificateSource" (list . "conversionWebhookServer") | fromYaml }}
  {{- if not (or $certificate.secretName $certificate.openShiftServiceCA) }}
  {{- with ($server.certificate).dnsNames }}{{ $_ := set $certificate "dnsNames" . }}{{ end }}
  {{- $certificate = merge $certificate (pick ($server.certificate | default dict) "duration" "renewBefore") }}
  {{- end }}
  certificate: {{- toYaml $certificate | nindent 4 }}
  {{- with $server.service }}
  service:
    type: {{ .type | default "ClusterIP" | quote }}
    port: {{ .port | default 443 | int }}
    {{- with .annotations }}
    annotations: {{- include "dco.textMap" . | nindent 6 }}
    {{- end }}
  {{- end }}
  {{- range $field := list "podLabels" "podAnnotations" "deploymentAnnotations" "nodeSelector" }}
  {{- with get $server $field }}
  {{ $field }}: {{- include "dco.textMap" . | nindent 4 }}
  {{- end }}
  {{- end }}
  {{- $args := list }}
  {{- with $server.maxRequestBytes }}{{ $args = append $args (printf "--max-request-bytes=%d" (int64 .)) }}{{ end }}
  {{- with $server.requestTimeout }}{{ $args = append $args (printf "--request-timeout=%v" .) }}{{ end }}
  {{- with concat $args ($server.extraArgs | default list) }}
  extraArgs: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- range $field := list "resources" "cacheSelector" "extraEnv" "extraVolumes" "extraVolumeMounts" "tolerations" "affinity" "priorityClassName" "topologySpreadConstraints" "hostNetwork" "dnsPolicy" "ports" "runtimeClassName" "podSecurityContext" "securityContext" "rollout" "startupProbe" }}
  {{- with get $server $field }}
  {{- dict $field . | toYaml | nindent 2 }}
  {{- end }}
  {{- end }}
{{- end }}
