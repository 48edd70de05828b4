{{- define "dco.uninstallClusterRules" -}}
- apiGroups: [terasky.com]
  resources: [conversionwebhookservers, crdconversionconfigs, xrdconversionconfigs]
  verbs: [list]
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [get, list]
- apiGroups: [apiextensions.crossplane.io]
  resources: [compositeresourcedefinitions]
  verbs: [get, list]
{{- if .Values.conversionWebhookServer.create }}
- apiGroups: [terasky.com]
  resources: [conversionwebhookservers]
  resourceNames: [{{ quote .Values.conversionWebhookServer.name }}]
  verbs: [get, patch, delete]
{{- end }}
- apiGroups: [terasky.com]
  resources: [conversionrevisions]
  verbs: [deletecollection]
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations]
  resourceNames: [{{ include "dco.fullname" . | quote }}]
  verbs: [get, delete]
# Each preservation guard, policy and binding has a name of its own.
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingadmissionpolicies, validatingadmissionpolicybindings]
  verbs: [get, list, delete]
# Argo CD runs this Job even for a deletion that is to leave everything running.
- apiGroups: [argoproj.io]
  resources: [applications]
  verbs: [list]
{{- end }}

{{- define "dco.uninstallRules" -}}
- apiGroups: [batch]
  resources: [jobs]
  resourceNames: [{{ include "dco.named" (list . "uninstall") }}]
  verbs: [get]
- apiGroups: [apps]
  resources: [deployments]
  resourceNames: [{{ include "dco.named" (list . "manager") }}]
  verbs: [get, delete]
- apiGroups: [""]
  resources: [secrets]
  resourceNames:
    - {{ printf "%s-ca" (include "dco.admissionService" .) | quote }}
    - {{ printf "%s-serving" (include "dco.admissionService" .) | quote }}
  verbs: [get, delete]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [declarative-conversion-operator.terasky.com]
  verbs: [delete]
{{- end }}

{{- $args := list "uninstall" (printf "--deployment=%s-manager" (include "dco.fullname" .)) (printf "--release=%s" .Release.Name) }}
{{- $args = append $args (printf "--job=%s-uninstall" (include "dco.fullname" .)) }}
{{- if .Values.conversionWebhookServer.create }}
{{- $args = append $args (printf "--server=%s" .Values.conversionWebhookServer.name) }}
{{- end }}
{{ include "dco.hook" (dict "root" . "name" "uninstall" "events" "pre-delete" "args" $args "clusterRules" (include "dco.uninstallClusterRules" .) "rules" (include "dco.uninstallRules" .)) }}
