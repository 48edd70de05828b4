{{- /* This chart defines no named template. Those are global, and one release may hold two versions of it. */}}
{{- $name := required "set `name` to the --name that the CRDs were packaged with" .Values.name }}
{{- if not .Values.crds }}{{ fail "set `crds` to the names of the CRDs to serve" }}{{ end }}
{{- if hasSuffix "-webhook-server" $name }}{{ fail "a `name` that ends in -webhook-server would be taken for the operator's" }}{{ end }}
{{- $labels := dict "app.kubernetes.io/name" "conversion-standalone" "app.kubernetes.io/instance" $name }}
{{- $metadata := dict "name" $name "namespace" .Release.Namespace "labels" $labels | toJson }}
{{- $role := printf "%s:%s" .Release.Namespace $name }}
{{- $subjects := dict "kind" "ServiceAccount" "name" $name "namespace" .Release.Namespace | list | toJson }}
{{- $writes := not .Values.certificateSecret }}
apiVersion: v1
kind: ServiceAccount
metadata: {{ $metadata }}
{{- if $writes }}
---
# The pods fill it. It is here so that an uninstall deletes their key.
apiVersion: v1
kind: Secret
metadata: {{ $metadata }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{ $metadata }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ quote $name }}]
    verbs: [get, watch, create, update, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{ $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ quote $name }}}
subjects: {{ $subjects }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{ dict "name" $role "labels" $labels | toJson }}
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: {{ toJson .Values.crds }}
    verbs: [get, watch{{ if $writes }}, patch{{ end }}]
  {{- if $writes }}
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{ dict "name" $role "labels" $labels | toJson }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $role }}}
subjects: {{ $subjects }}
