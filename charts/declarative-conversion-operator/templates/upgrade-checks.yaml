{{- /*
Refuses an upgrade that renames or moves what is running. It makes no object, and `helm template`, where `lookup` finds
nothing, passes it.
*/}}

{{- /* The specs of the release's live objects of a kind, by name, as JSON. Takes (list $ apiVersion kind namespace). */}}
{{- define "dco.installed" -}}
{{- $root := first . -}}
{{- $specs := dict -}}
{{- range (lookup (index . 1) (index . 2) (index . 3) "").items -}}
{{- $labels := .metadata.labels | default dict -}}
{{- if and (eq (get $labels "app.kubernetes.io/instance") $root.Release.Name) (hasPrefix $root.Chart.Name (get $labels "helm.sh/chart")) -}}
{{- $_ := set $specs .metadata.name (.spec | default dict) -}}
{{- end -}}
{{- end -}}
{{ toJson $specs }}
{{- end }}

{{- if .Release.IsUpgrade }}
{{- $operators := include "dco.installed" (list . "apps/v1" "Deployment" .Release.Namespace) | fromJson }}
{{- if and $operators (not (hasKey $operators (printf "%s-manager" (include "dco.fullname" .)))) }}
{{- fail (printf "fullnameOverride, nameOverride: the release's names begin with %q, and an upgrade cannot change that. The old admission registrations would stay, and refuse every change. Keep the old value" (keys $operators | first | trimSuffix "-manager")) }}
{{- end }}
{{- end }}

{{- if and .Release.IsUpgrade (.Capabilities.APIVersions.Has "terasky.com/v1alpha1/ConversionWebhookServer") }}
{{- $wanted := .Values.conversionWebhookServer }}
{{- $servers := include "dco.installed" (list . "terasky.com/v1alpha1" "ConversionWebhookServer" "") | fromJson }}
{{- $remedy := "Keep the old value, or first move its configs to another server and delete it" }}
{{- range $name, $spec := $servers }}
{{- $namespace := $spec.namespace | default $.Release.Namespace }}
{{- if not $wanted.create }}
{{- if ne $namespace $.Release.Namespace }}
{{- fail (printf "conversionWebhookServer.create: the server %q runs in %q, where its pods would lose their account. %s" $name $namespace $remedy) }}
{{- end }}
{{- else if not (hasKey $servers $wanted.name) }}
{{- fail (printf "conversionWebhookServer.name: the release's server is %q, and an upgrade cannot rename it. %s" $name $remedy) }}
{{- else if and (eq $name $wanted.name) (ne $namespace (include "dco.serverNamespace" $)) }}
{{- fail (printf "conversionWebhookServer.namespace: the server %q runs in %q, and an upgrade cannot move it. %s" $name $namespace $remedy) }}
{{- end }}
{{- end }}
{{- end }}
