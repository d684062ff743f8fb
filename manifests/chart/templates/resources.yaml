{{- /* The NodeGroups and VolumeLimits that the values ask for, as a JSON list. */}}
{{- define "zonewise.resources" -}}
{{- $all := list }}
{{- range $name, $spec := .Values.nodeGroups }}
{{- $all = append $all (dict "apiVersion" "zonewise.dev/v1alpha1" "kind" "NodeGroup" "metadata" (dict "name" $name) "spec" $spec) }}
{{- end }}
{{- range .Values.presets }}
{{- range $.Files.Get (printf "files/presets/%s.yaml" .) | splitList "\n---\n" }}
{{- $all = append $all (fromYaml .) }}
{{- end }}
{{- end }}
{{- toJson $all }}
{{- end }}

{{- /*
Helm cannot create a CRD and its objects in one step. On a first install the objects
are therefore hooks, marked as the release's, and the next upgrade takes them over.
Helm deletes none of them: a NodeGroup's status is the record of the nodes on order.
*/}}
{{- $labels := set (include "zonewise.labels" . | fromYaml) "app.kubernetes.io/managed-by" "Helm" }}
{{- $annotations := dict "helm.sh/resource-policy" "keep" "meta.helm.sh/release-name" .Release.Name "meta.helm.sh/release-namespace" .Release.Namespace }}
{{- if and .Values.crds.install (not (.Capabilities.APIVersions.Has "zonewise.dev/v1alpha1")) }}
{{- $_ := set $annotations "helm.sh/hook" "post-install,post-upgrade" }}
{{- end }}
{{- range include "zonewise.resources" . | fromJsonArray }}
---
{{ merge . (dict "metadata" (dict "labels" $labels "annotations" $annotations)) | toYaml }}
{{- end }}
