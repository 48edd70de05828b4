{{- $settings := .Values.metrics.prometheusRule }}
{{- if and .Values.metrics.enabled $settings.enabled }}
{{- $group := first (.Files.Get "files/alerts.yaml" | fromYaml).groups }}
{{- $disabled := $settings.disabled | default list }}
{{- $names := list }}
{{- $rules := list }}
{{- range $rule := $group.rules }}
  {{- $names = append $names $rule.alert }}
  {{- with get (dict "ManagerPropagationLagging" $settings.propagationLagFor "ManagerWorkqueueBacklog" $settings.workqueueBacklogFor) $rule.alert }}
    {{- $_ := set $rule "for" . }}
  {{- end }}
  {{- $threshold := get (dict "ManagerWorkqueueBacklog" $settings.workqueueDepthThreshold "ManagerReconcileErrors" $settings.reconcileErrorRateThreshold) $rule.alert | toString }}
  {{- if not (has $threshold (list "" "<nil>")) }}
    {{- $_ := set $rule "expr" (regexReplaceAllLiteral `> [0-9]+\s*$` $rule.expr (printf "> %s" $threshold)) }}
  {{- end }}
  {{- with $settings.runbookURL }}
    {{- $_ := set $rule.annotations "runbook_url" (printf "%s#%s" . (lower $rule.alert)) }}
  {{- end }}
  {{- if not (has $rule.alert $disabled) }}{{ $rules = append $rules $rule }}{{ end }}
{{- end }}
{{- range $disabled }}
  {{- if not (has . $names) }}
    {{- fail (printf "metrics.prometheusRule.disabled: there is no alert %q; choose from %s" . (uniq $names | join ", ")) }}
  {{- end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "dco.fullname" . | quote }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "dco.monitoringLabels" (list . $settings.labels) | nindent 4 }}
spec:
  groups: {{- list (set $group "rules" $rules) | toYaml | nindent 4 }}
{{- end }}
