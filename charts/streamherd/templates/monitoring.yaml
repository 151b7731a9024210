{{- $name := include "streamherd.fullname" . }}
{{- $labels := include "streamherd.labels" . | fromYaml }}
{{- $metadata := dict "name" $name "namespace" .Release.Namespace }}
{{- with .Values.monitoring }}
{{- $_ := set $metadata "labels" (merge (dict) $labels .labels) }}

{{- if .serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "streamherd.selectorLabels" $ | nindent 6 }}
  endpoints:
    - port: http
      interval: {{ .serviceMonitor.interval }}
      # A group's series keep the group's namespace, by which its alerts are routed.
      honorLabels: true
{{- end }}

{{- if .alerts.enabled }}
{{- $job := printf "job=%q, namespace=%q" $name $.Release.Namespace }}
{{- $file := $.Files.Get "files/alerts.yaml" | replace `job="streamherd"` $job | fromYaml }}
{{- $alerts := .alerts }}
{{- $group := first $file.groups }}
{{- $rules := list }}
{{- $known := list }}
{{- range $group.rules }}
{{- $known = append $known .alert }}
{{- if not (has .alert $alerts.disabled) }}
{{- $_ := set .annotations "runbook_url" (.annotations.runbook_url | replace "docs/runbook.md" $alerts.runbookUrl) }}
{{- $rules = append $rules . }}
{{- end }}
{{- end }}
{{- range $alerts.disabled }}
{{- if not (has . $known) }}{{ fail (printf "monitoring.alerts.disabled: there is no alert %s" .) }}{{ end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  groups:
    {{- list (set $group "rules" $rules) | toYaml | nindent 4 }}
{{- end }}

{{- if .dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboard
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- merge (dict) $labels .dashboard.labels | toYaml | nindent 4 }}
data:
  streamherd.json: |
    {{- $.Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
{{- end }}
