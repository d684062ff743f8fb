{{- if and (has "aws" .Values.discovery.sources) (not .Values.discovery.awsTags) }}
{{- fail "discovery.sources has aws, so discovery.awsTags must name the cluster's groups, such as [k8s.io/cluster-autoscaler/my-cluster]" }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: zonewise
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "zonewise.selector" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "zonewise.selector" . | nindent 6 }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels:
        {{- merge (include "zonewise.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- $annotations := deepCopy .Values.podAnnotations }}
      {{- if .Values.pluginArgs }}
      {{- $_ := set $annotations "zonewise.dev/config-checksum" (include "zonewise.config" . | sha256sum) }}
      {{- end }}
      {{- /* IRSA gives a pod its role when the pod is created. */}}
      {{- with .Values.serviceAccount.annotations }}
      {{- $_ := set $annotations "zonewise.dev/service-account-checksum" (toJson . | sha256sum) }}
      {{- end }}
      {{- with $annotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      # zonewise must never depend on itself to start.
      schedulerName: default-scheduler
      serviceAccountName: zonewise
      priorityClassName: {{ .Values.priorityClassName | default "zonewise" | quote }}
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: scheduler
          image: {{ include "zonewise.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - --v={{ .Values.logLevel }}
            {{- if .Values.pluginArgs }}
            - --config=/etc/zonewise/config.yaml
            {{- end }}
            {{- with .Values.discovery.sources }}
            - --discover={{ join "," . }}
            {{- end }}
            {{- with .Values.discovery.awsTags }}
            - {{ printf "--discover-aws-tags=%s" (join "," .) | quote }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            {{- with .Values.aws.region }}
            - name: AWS_REGION
              value: {{ quote . }}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: https, containerPort: 10259}
          startupProbe:
            httpGet: {path: /livez, port: https, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /livez, port: https, scheme: HTTPS}
            timeoutSeconds: 15
            failureThreshold: 8
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # A missing CRD or permission then shows in `kubectl describe pod`.
          terminationMessagePolicy: FallbackToLogsOnError
          {{- if .Values.pluginArgs }}
          volumeMounts:
            - {name: config, mountPath: /etc/zonewise, readOnly: true}
      volumes:
        - name: config
          configMap: {name: zonewise}
          {{- end }}
      topologySpreadConstraints:
        {{- range list "topology.kubernetes.io/zone" "kubernetes.io/hostname" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "zonewise.selector" $ | nindent 14 }}
        {{- end }}
      {{- range $field, $value := pick .Values "affinity" "imagePullSecrets" "nodeSelector" "tolerations" }}
      {{- with $value }}
      {{ $field }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
{{- if .Values.podDisruptionBudget.enabled }}
---
# maxUnavailable, unlike minAvailable, does not block a drain when there is one replica.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: zonewise
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "zonewise.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "zonewise.selector" . | nindent 6 }}
{{- end }}
{{- if not .Values.priorityClassName }}
---
# Some providers ration system-cluster-critical outside kube-system, so zonewise has a class of its own.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: zonewise
  labels:
    {{- include "zonewise.labels" . | nindent 4 }}
value: 1000000000
description: For the zonewise scheduler, without which its pods cannot start.
{{- end }}
