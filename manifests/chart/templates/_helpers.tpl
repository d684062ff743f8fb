{{/* A cluster has one zonewise, so names and labels do not depend on the release's name. */}}
{{- define "zonewise.labels" -}}
app.kubernetes.io/name: zonewise
{{- end }}

{{- define "zonewise.selector" -}}
app.kubernetes.io/name: zonewise
app.kubernetes.io/component: scheduler
{{- end }}

{{- define "zonewise.subject" -}}
- kind: ServiceAccount
  name: zonewise
  namespace: {{ .Release.Namespace | quote }}
{{- end }}

{{- define "zonewise.image" -}}
{{- if .Values.image.digest -}}
{{ .Values.image.repository }}@{{ .Values.image.digest }}
{{- else -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end -}}
{{- end }}
