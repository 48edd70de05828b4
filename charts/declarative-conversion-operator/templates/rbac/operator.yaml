{{- if .Values.rbac.create }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "dco.named" (list $ "manager-role") }}
  labels: {{- include "dco.labels" $ | nindent 4 }}
rules:
  - apiGroups: [terasky.com]
    resources: [conversionwebhookservers, crdconversionconfigs, xrdconversionconfigs]
    verbs: [get, list, watch, patch]
  {{- if (.Values.features.packagedRules).enabled }}
  - apiGroups: [terasky.com]
    resources: [crdconversionconfigs, xrdconversionconfigs]
    verbs: [create, delete]
  {{- end }}
  - apiGroups: [terasky.com]
    resources: [conversionwebhookservers/status, crdconversionconfigs/status, xrdconversionconfigs/status]
    verbs: [patch]
  # Lets owned objects set blockOwnerDeletion where the apiserver checks that, as on OpenShift.
  - apiGroups: [terasky.com]
    resources: [conversionwebhookservers/finalizers]
    verbs: [update]
  - apiGroups: [terasky.com]
    resources: [conversionrevisions]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [terasky.com]
    resources: [storagemigrations]
    verbs: [get, list, watch]
  - apiGroups: [terasky.com]
    resources: [storagemigrations/status]
    verbs: [patch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch, patch]
  - apiGroups: [apiextensions.crossplane.io]
    resources: [compositeresourcedefinitions]
    verbs: [get, list, watch, patch]
  # Kubernetes lets the operator bind only roles whose rights it holds, such as the webhook servers'.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [services, serviceaccounts]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list, watch]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [cert-manager.io]
    resources: [certificates]
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [{{ include "dco.fullname" . | quote }}]
    verbs: [get, watch, create, patch, delete]
  # Admission's own, and one for each target with `preservation: Guarded`.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    verbs: [get, list, watch, create, patch, delete]
  # One of each for a target that is not wired yet, to refuse the writes that would lose fields.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "dco.named" (list $ "manager-rolebinding") }}
  labels: {{- include "dco.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "dco.named" (list $ "manager-role") }}}
{{ include "dco.operatorSubjects" $ }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "dco.named" (list $ "leader-election") }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "dco.labels" $ | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [declarative-conversion-operator.terasky.com]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ include "dco.named" (list $ "leader-election") }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "dco.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "dco.named" (list $ "leader-election") }}}
{{ include "dco.operatorSubjects" $ }}
{{- end }}
