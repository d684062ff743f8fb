{{- define "zonewise.config" -}}
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
# The plugins are those that zonewise has with no configuration.
profiles:
  - schedulerName: zonewise
    plugins:
      multiPoint:
        enabled:
          - name: VolumeTopology
          - {name: ZoneSpread, weight: 2}
          - {name: AttachLimit, weight: 2}
          - name: ZoneDemand
        disabled:
          - name: PodTopologySpread
          - name: NodeVolumeLimits
      postFilter:
        enabled:
          - name: AttachLimit
          - name: ZoneDemand
    pluginConfig:
      {{- range $name, $args := .Values.pluginArgs }}
      - name: {{ $name }}
        args:
          {{- toYaml $args | nindent 10 }}
      {{- end }}
{{- end }}

{{- if .Values.pluginArgs }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: zonewise
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "zonewise.labels" . | nindent 4 }}
data:
  config.yaml: |
    {{- include "zonewise.config" . | nindent 4 }}
{{- end }}
