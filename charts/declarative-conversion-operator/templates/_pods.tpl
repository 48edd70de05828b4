{{/* What the operator's pods and the hooks' have in common. No user ID is set, because OpenShift assigns one. */}}

{{- define "dco.podSettings" -}}
{{- $context := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
{{- range $key, $value := .Values.manager.podSecurityContext }}{{ $_ := set $context $key $value }}{{ end -}}
securityContext: {{ toJson $context }}
{{- with .Values.manager.runtimeClassName }}
runtimeClassName: {{ quote . }}
{{- end }}
{{- with include "dco.pullSecrets" . }}
{{ . }}
{{- end }}
{{- with .Values.manager.nodeSelector }}
nodeSelector: {{- include "dco.textMap" . | nindent 2 }}
{{- end }}
{{- with .Values.manager.tolerations }}
tolerations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.manager.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
{{- end }}

{{- define "dco.containerSettings" -}}
image: {{ include "dco.image" (list . "manager") | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy | default "IfNotPresent" | quote }}
terminationMessagePolicy: FallbackToLogsOnError
{{- $context := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) }}
{{- range $own := list (pick (.Values.manager.podSecurityContext | default dict) "runAsNonRoot" "seccompProfile") .Values.manager.securityContext }}
{{- range $key, $value := $own }}{{ $_ := set $context $key $value }}{{ end }}
{{- end }}
securityContext: {{ toJson $context }}
{{- end }}

{{- define "dco.pullSecrets" -}}
{{- with .Values.imagePullSecrets -}}
imagePullSecrets:
  {{- range . }}
  - name: {{ if kindIs "string" . }}{{ quote . }}{{ else }}{{ quote .name }}{{ end }}
  {{- end }}
{{- end -}}
{{- end }}

{{/* The arguments that name what admission makes, as list items. */}}
{{- define "dco.admissionNames" -}}
- {{ printf "--admission-service=%s" (include "dco.admissionService" .) | quote }}
- {{ printf "--admission-registration=%s" (include "dco.fullname" .) | quote }}
{{- end }}

{{/* A podDisruptionBudget value's limit. maxUnavailable wins, because minAvailable has a default. */}}
{{- define "dco.budget" -}}
{{ pick . (ternary "minAvailable" "maxUnavailable" (kindIs "invalid" .maxUnavailable)) | toYaml }}
{{- end }}

{{/* One of the operator's ports. Takes (list $ name). */}}
{{- define "dco.operatorPort" -}}
{{ get ((first .).Values.manager.ports | default dict) (last .) | default (get (dict "admission" 9443 "metrics" 8080 "probes" 8081) (last .)) | int }}
{{- end }}
