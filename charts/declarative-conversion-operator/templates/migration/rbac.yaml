{{- $hookNamespace := .Values.migration.hooks.namespace }}
{{- if and $hookNamespace (eq $hookNamespace .Release.Namespace) }}
{{- fail "migration.hooks.namespace is the operator's own, whose Secrets and accounts a hook must not reach; name another" }}
{{- end }}
{{- if .Values.rbac.create }}
{{- if or .Values.migration.crds .Values.migration.ownerReferences }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "dco.named" (list $ "migration") }}
  labels: {{- include "dco.labels" $ | nindent 4 }}
rules:
  {{- range .Values.migration.ownerReferences }}
  {{- $name := splitn "." 2 . }}
  - apiGroups: [{{ $name._1 | default "" | quote }}]
    resources: [{{ quote $name._0 }}]
    # OwnerReferencesPermissionEnforcement, which OpenShift has on, asks for delete to change an ownerReference.
    verbs: [get, list, patch, delete]
  {{- end }}
  {{- with .Values.migration.crds }}
  {{- range . }}
  {{- if not (regexMatch "^[a-z0-9-]+(\\.[a-z0-9-]+){2,}$" .) }}
  {{- fail (printf "migration.crds: %q is not the name of a CRD; give <plural>.<group>" .) }}
  {{- end }}
  {{- $name := splitn "." 2 . }}
  - apiGroups: [{{ quote $name._1 }}]
    resources: [{{ quote $name._0 }}]
    verbs: [get, list, patch]
  # For kept values that the storage version's status has gained a field for.
  - apiGroups: [{{ quote $name._1 }}]
    resources: [{{ printf "%s/status" $name._0 | quote }}]
    verbs: [patch]
  {{- end }}
  # For status.storedVersions.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions/status]
    resourceNames: {{ toJson . }}
    verbs: [patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "dco.named" (list $ "migration") }}
  labels: {{- include "dco.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "dco.named" (list $ "migration") }}}
{{ include "dco.operatorSubjects" $ }}
{{- end }}
{{- with $hookNamespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "dco.named" (list $ "migration-hooks") }}
  namespace: {{ quote . }}
  labels: {{- include "dco.labels" $ | nindent 4 }}
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, create, patch]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [serviceaccounts{{ if $.Values.migration.hooks.awxHosts }}, secrets{{ end }}]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ include "dco.named" (list $ "migration-hooks") }}
  namespace: {{ quote . }}
  labels: {{- include "dco.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "dco.named" (list $ "migration-hooks") }}}
{{ include "dco.operatorSubjects" $ }}
{{- end }}
{{- end }}
