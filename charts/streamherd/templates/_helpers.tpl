{{- define "streamherd.fullname" -}}
{{- ternary .Release.Name (printf "%s-streamherd" .Release.Name) (contains "streamherd" .Release.Name) | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "streamherd.selectorLabels" -}}
app.kubernetes.io/name: streamherd
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "streamherd.labels" -}}
{{ include "streamherd.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end -}}

{{/* The metadata of an object that has the release's name, in the release's namespace. */}}
{{- define "streamherd.metadata" -}}
name: {{ include "streamherd.fullname" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "streamherd.labels" . | nindent 2 }}
{{- end -}}

{{- define "streamherd.serviceAccountName" -}}
{{- default (include "streamherd.fullname" .) .Values.serviceAccount.name -}}
{{- end -}}
