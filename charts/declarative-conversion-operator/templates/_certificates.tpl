{{/*
Who issues a certificate, as YAML with at most one of issuerRef, secretName and openShiftServiceCA.
Takes (list $ "admissionWebhook") or (list $ "conversionWebhookServer").
*/}}
{{- define "dco.certificateSource" -}}
{{- $root := first . -}}
{{- $own := (get $root.Values (last .)).certificate | default dict -}}
{{- $certManager := $root.Values.certManager -}}
{{- $openShift := $root.Values.openShiftServiceCA.enabled -}}
{{- if and $own.secretName ($own.issuerRef).name -}}
{{- fail (printf "%s.certificate: set only one of secretName and issuerRef.name" (last .)) -}}
{{- end -}}
{{- if and $openShift (or ($certManager.issuerRef).name ($certManager.selfSigned).enabled) -}}
{{- fail "openShiftServiceCA.enabled: clear it, or clear certManager.issuerRef.name and certManager.selfSigned.enabled" -}}
{{- end -}}

{{- if $own.secretName -}}
secretName: {{ quote $own.secretName }}
{{- else if ($own.issuerRef).name -}}
{{ include "dco.issuerRef" $own.issuerRef }}
{{- else if ($certManager.issuerRef).name -}}
{{ include "dco.issuerRef" $certManager.issuerRef }}
{{- else if ($certManager.selfSigned).enabled -}}
issuerRef: {name: {{ include "dco.named" (list $root "selfsigned-issuer") }}, kind: ClusterIssuer}
{{- else if $openShift -}}
openShiftServiceCA: true
{{- end -}}
{{- end }}

{{- define "dco.issuerRef" -}}
issuerRef: {name: {{ quote .name }}, kind: {{ .kind | default "ClusterIssuer" | quote }}{{ with .group }}, group: {{ quote . }}{{ end }}}
{{- end }}

{{/* The Secret that admission's certificate arrives in. Empty if the operator issues it. */}}
{{- define "dco.admissionSecret" -}}
{{- with include "dco.certificateSource" (list . "admissionWebhook") | fromYaml -}}
{{ .secretName | default (printf "%s-webhook-cert" (include "dco.fullname" $)) }}
{{- end -}}
{{- end }}
