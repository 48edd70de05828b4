{{- $values := .Values }}
{{- $labels := dict "app.kubernetes.io/name" "conversion-standalone" "app.kubernetes.io/instance" $values.name }}
{{- $metadata := dict "name" $values.name "namespace" .Release.Namespace "labels" $labels }}
{{- $repository := required "set `image.repository` to where you have pushed the webhook server" $values.image.repository }}
{{- $version := printf ":%v" ($values.image.tag | default .Chart.AppVersion) }}
{{- with $values.image.digest }}{{ $version = printf "@%s" . }}{{ end }}
apiVersion: v1
kind: Service
metadata:
  {{- toYaml $metadata | nindent 2 }}
  {{- with $values.serviceAnnotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  selector: {{ toJson $labels }}
  ports:
    - {name: conversion, port: 443, targetPort: conversion}
    - {name: metrics, port: 8443, targetPort: metrics}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{ toJson $metadata }}
spec:
  replicas: {{ int $values.replicaCount }}
  strategy: {{ toJson $values.updateStrategy }}
  selector:
    matchLabels: {{ toJson $labels }}
  template:
    metadata:
      labels: {{ merge (dict) $labels ($values.podLabels | default dict) | toJson }}
      {{- with $values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ quote $values.name }}
      securityContext: {{ toJson $values.podSecurityContext }}
      {{- range $field := list "imagePullSecrets" "hostNetwork" "dnsPolicy" "nodeSelector" "tolerations" "affinity" "priorityClassName" "runtimeClassName" }}
      {{- with get $values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {{ toJson $labels }}
      containers:
        - name: webhook-server
          image: {{ printf "%s%s" $repository $version | quote }}
          {{- with $values.image.pullPolicy }}
          imagePullPolicy: {{ quote . }}
          {{- end }}
          args:
            - {{ printf "--standalone-service=%s" $values.name | quote }}
            {{- range $values.crds }}
            - {{ printf "--crd=%s" . | quote }}
            {{- end }}
            - --conversion-bind-address=:{{ int $values.ports.conversion }}
            - --metrics-bind-address=:{{ int $values.ports.metrics }}
            {{- if $values.certificateSecret }}
            - --read-only
            - --tls-cert-dir=/tls
            {{- end }}
            {{- range $values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            {{- range $values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: conversion, containerPort: {{ int $values.ports.conversion }}}
            - {name: metrics, containerPort: {{ int $values.ports.metrics }}}
          readinessProbe: {httpGet: {path: /readyz, port: metrics}, periodSeconds: 2, timeoutSeconds: 5}
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 10, timeoutSeconds: 5}
          resources: {{ toJson $values.resources }}
          securityContext: {{ toJson $values.securityContext }}
      {{- with $values.certificateSecret }}
          volumeMounts: [{name: tls, mountPath: /tls, readOnly: true}]
      volumes: [{name: tls, secret: {secretName: {{ quote . }}}}]
      {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{ toJson $metadata }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{ toJson $labels }}
