{{- $monitor := .Values.metrics.serviceMonitor }}
{{- if and .Values.metrics.enabled $monitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "dco.named" (list . "manager") }}
  namespace: {{ $monitor.namespace | default .Release.Namespace | quote }}
  labels: {{- include "dco.monitoringLabels" (list . $monitor.labels) | nindent 4 }}
spec:
  {{- if $monitor.namespace }}
  namespaceSelector: {matchNames: [{{ quote .Release.Namespace }}]}
  {{- end }}
  selector:
    matchLabels: {{- include "dco.operatorSelector" . | nindent 6 }}
  endpoints:
    - port: metrics
      {{- with $monitor.interval }}
      interval: {{ quote . }}
      {{- end }}
      {{- with $monitor.metricRelabelings }}
      metricRelabelings: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with $monitor.relabelings }}
      relabelings: {{- toYaml . | nindent 8 }}
      {{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "dco.named" (list . "webhook-server") }}
  namespace: {{ $monitor.namespace | default .Release.Namespace | quote }}
  labels: {{- include "dco.monitoringLabels" (list . $monitor.labels) | nindent 4 }}
spec:
  # Every server's, in whichever namespace it runs.
  namespaceSelector: {any: true}
  selector:
    matchLabels:
      app.kubernetes.io/name: declarative-conversion-webhook-server
      app.kubernetes.io/managed-by: declarative-conversion-operator
  endpoints:
    - port: metrics
      {{- with $monitor.interval }}
      interval: {{ quote . }}
      {{- end }}
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_service_label_app_kubernetes_io_instance], targetLabel: server}
        {{- with $monitor.relabelings }}{{ toYaml . | nindent 8 }}{{ end }}
      {{- with $monitor.metricRelabelings }}
      metricRelabelings: {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
