{{- $manager := .Values.manager }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "dco.named" (list . "manager") }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "dco.operatorLabels" . | nindent 4 }}
  {{- with $manager.deploymentAnnotations }}
  annotations: {{- include "dco.textMap" . | nindent 4 }}
  {{- end }}
spec:
  {{- with $manager.updateStrategy }}
  strategy: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- if hasKey $manager "replicaCount" }}
  replicas: {{ int $manager.replicaCount }}
  {{- end }}
  selector:
    matchLabels: {{- include "dco.operatorSelector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "dco.operatorSelector" . | nindent 8 }}
        {{- with include "dco.userLabels" (list .Values.commonLabels $manager.podLabels) }}{{ nindent 8 . }}{{ end }}
      {{- with $manager.podAnnotations }}
      annotations: {{- include "dco.textMap" . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "dco.operatorAccount" . | quote }}
      terminationGracePeriodSeconds: 10
      {{- include "dco.podSettings" . | nindent 6 }}
      {{- if $manager.hostNetwork }}
      hostNetwork: true
      {{- end }}
      {{- with $manager.dnsPolicy | default (ternary "ClusterFirstWithHostNet" "" (eq $manager.hostNetwork true)) }}
      dnsPolicy: {{ quote . }}
      {{- end }}
      {{- with $manager.affinity }}
      affinity: {{- toYaml . | nindent 8 }}
      {{- end }}
      topologySpreadConstraints:
        {{- with $manager.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {{- include "dco.operatorSelector" . | nindent 14 }}
        {{- end }}
      containers:
        - name: manager
          {{- include "dco.containerSettings" . | nindent 10 }}
          args:
            - --health-probe-bind-address=:{{ include "dco.operatorPort" (list . "probes") }}
            - --metrics-bind-address=:{{ include "dco.operatorPort" (list . "metrics") }}
            {{- with include "dco.operatorPort" (list . "admission") }}{{ if ne . "9443" }}
            - --admission-bind-address=:{{ . }}
            {{- end }}{{ end }}
            {{- if (.Values.features.packagedRules).enabled }}
            - --enable-packaged-rules
            {{- end }}
            {{- if eq (toString (.Values.features.crossplane.conversionGuard).enabled) "false" }}
            - --enable-xrd-conversion-guard=false
            {{- end }}
            {{- with $manager.maxConcurrentReconciles }}
            - --max-concurrent-reconciles={{ int . }}
            {{- end }}
            - --leader-elect={{ or (eq $manager.leaderElection.enabled true) (gt (int $manager.replicaCount) 1) }}
            - --enable-xrd-support={{ eq .Values.features.crossplane.enabled true }}
            - --enable-crd-support={{ eq .Values.features.nativeCRD.enabled true }}
            - {{ printf "--default-webhook-server-image=%s" (include "dco.image" (list . "webhookServer")) | quote }}
            - {{ printf "--webhook-server-cluster-role=%s-webhook-server-role" (include "dco.fullname" .) | quote }}
            {{- with include "dco.allowedNamespaces" . | fromJsonArray }}
            - {{ printf "--webhook-server-namespaces=%s" (join "," .) | quote }}
            {{- end }}
            - --enable-admission={{ eq .Values.admissionWebhook.enabled true }}
            {{- include "dco.admissionNames" . | nindent 12 }}
            {{- if .Values.admissionWebhook.enabled }}
            - --admission-failure-policy={{ .Values.admissionWebhook.failurePolicy | default "Fail" }}
            {{- with include "dco.admissionSecret" . }}
            - {{ printf "--admission-cert-secret=%s" . | quote }}
            {{- end }}
            {{- end }}
            {{- with .Values.migration.ownerReferences }}
            - {{ printf "--owner-reference-kinds=%s" (join "," .) | quote }}
            {{- end }}
            {{- with .Values.migration.hooks }}
            {{- if .namespace }}
            - {{ printf "--hook-namespace=%s" .namespace | quote }}
            {{- with .runAsUser }}
            - --hook-run-as-user={{ int64 . }}
            {{- end }}
            {{- end }}
            {{- with .serviceAccounts }}
            - {{ printf "--hook-service-accounts=%s" (join "," .) | quote }}
            {{- end }}
            {{- with .defaultServiceAccount }}
            - {{ printf "--hook-default-service-account=%s" . | quote }}
            {{- end }}
            {{- with .awxHosts }}
            - {{ printf "--hook-awx-hosts=%s" (join "," .) | quote }}
            {{- end }}
            {{- end }}
            {{- with $manager.extraArgs }}{{ toYaml . | nindent 12 }}{{ end }}
          env:
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            {{- with $manager.extraEnv }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - {name: webhook-server, containerPort: {{ include "dco.operatorPort" (list . "admission") }}, protocol: TCP}
            - {name: metrics, containerPort: {{ include "dco.operatorPort" (list . "metrics") }}, protocol: TCP}
            - {name: probes, containerPort: {{ include "dco.operatorPort" (list . "probes") }}, protocol: TCP}
          livenessProbe:
            httpGet: {path: /healthz, port: probes}
            initialDelaySeconds: 15
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            periodSeconds: 5
            timeoutSeconds: 3
          {{- with $manager.resources }}
          resources: {{- toYaml . | nindent 12 }}
          {{- end }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- with $manager.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        {{- with $manager.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
