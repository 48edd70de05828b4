{{- if .Values.networkPolicy.enabled }}
# The apiserver's address cannot be selected portably, so the ports that it calls are open to all.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "dco.named" (list . "manager") }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "dco.operatorLabels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "dco.operatorSelector" . | nindent 6 }}
  policyTypes: [Ingress{{ if .Values.networkPolicy.egress }}, Egress{{ end }}]
  {{- with .Values.networkPolicy.egress }}
  egress: {{- toYaml . | nindent 4 }}
  {{- end }}
  ingress:
    {{- if .Values.admissionWebhook.enabled }}
    - ports: [{protocol: TCP, port: {{ include "dco.operatorPort" (list . "admission") }}}]
    {{- end }}
    - ports: [{protocol: TCP, port: {{ include "dco.operatorPort" (list . "probes") }}}]
    {{- if .Values.metrics.enabled }}
    - ports: [{protocol: TCP, port: {{ include "dco.operatorPort" (list . "metrics") }}}]
      {{- with (.Values.networkPolicy.metrics).allowedPeers }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
{{- if .Values.conversionWebhookServer.create }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "dco.named" (list . "webhook-server") }}
  namespace: {{ include "dco.serverNamespace" . | quote }}
  labels: {{- include "dco.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: declarative-conversion-webhook-server
      app.kubernetes.io/instance: {{ quote .Values.conversionWebhookServer.name }}
      app.kubernetes.io/managed-by: declarative-conversion-operator
  policyTypes: [Ingress{{ if .Values.networkPolicy.egress }}, Egress{{ end }}]
  {{- with .Values.networkPolicy.egress }}
  egress: {{- toYaml . | nindent 4 }}
  {{- end }}
  ingress:
    - ports: [{protocol: TCP, port: {{ (.Values.conversionWebhookServer.ports).conversion | default 9443 | int }}}]
    - ports: [{protocol: TCP, port: {{ (.Values.conversionWebhookServer.ports).metrics | default 8443 | int }}}]
      {{- with (.Values.networkPolicy.webhookServerMetrics).allowedPeers }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
{{- end }}
