{{- if .Values.admissionWebhook.enabled }}
{{- $service := include "dco.admissionService" . }}
{{- $source := include "dco.certificateSource" (list . "admissionWebhook") | fromYaml }}
# The operator registers its webhooks itself, once this has an endpoint. A registration in the chart would refuse the
# chart's own server.
apiVersion: v1
kind: Service
metadata:
  name: {{ quote $service }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "dco.labels" . | nindent 4 }}
  {{- if $source.openShiftServiceCA }}
  annotations:
    service.beta.openshift.io/serving-cert-secret-name: {{ include "dco.admissionSecret" . | quote }}
  {{- end }}
spec:
  selector: {{- include "dco.operatorSelector" . | nindent 4 }}
  ports:
    - {port: 443, targetPort: webhook-server, protocol: TCP}
{{- if $source.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ include "dco.admissionSecret" . | quote }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "dco.labels" . | nindent 4 }}
spec:
  secretName: {{ include "dco.admissionSecret" . | quote }}
  dnsNames:
    - {{ printf "%s.%s.svc" $service .Release.Namespace | quote }}
    - {{ printf "%s.%s.svc.cluster.local" $service .Release.Namespace | quote }}
    {{- range (.Values.admissionWebhook.certificate).dnsNames }}
    - {{ quote . }}
    {{- end }}
  {{- merge $source (pick (.Values.admissionWebhook.certificate | default dict) "duration" "renewBefore") | toYaml | nindent 2 }}
{{- end }}
{{- end }}
