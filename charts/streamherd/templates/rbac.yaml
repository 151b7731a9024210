{{- define "streamherd.groupRules" -}}
- apiGroups: [streamherd.dev]
  resources: [streamconsumergroups]
  verbs: [get, list, watch]
- apiGroups: [streamherd.dev]
  resources: [streamconsumergroups/status]
  verbs: [patch]
- apiGroups: [apps]
  resources: [statefulsets]
  verbs: [get, list, watch, create, patch]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [get, create, patch, delete]
# Delete is for recovery.replaceWorkers.
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list, watch, delete]
# By name only: list or watch would reveal every Secret.
- apiGroups: [""]
  resources: [secrets]
  verbs: [get]
- apiGroups: [""]
  resources: [events]
  verbs: [list, create, patch]
{{- end }}

{{- define "streamherd.leaseRules" -}}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ include "streamherd.fullname" . }}]
  verbs: [get, update]
{{- end }}

{{/* A role and its binding, from (list root name namespace rules). Without a namespace it is a cluster role. */}}
{{- define "streamherd.grant" }}
{{- $root := index . 0 }}
{{- $name := index . 1 }}
{{- $namespace := index . 2 }}
{{- $kind := ternary "ClusterRole" "Role" (empty $namespace) }}
{{- $metadata := dict "name" $name "labels" (include "streamherd.labels" $root | fromYaml) }}
{{- if $namespace }}{{ $_ := set $metadata "namespace" $namespace }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- include (index . 3) $root | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name | quote }}}
subjects:
  - kind: ServiceAccount
    name: {{ include "streamherd.serviceAccountName" $root }}
    namespace: {{ $root.Release.Namespace | quote }}
{{- end }}

{{- if .Values.rbac.create }}
{{- $name := include "streamherd.fullname" . }}
{{- include "streamherd.grant" (list $ (printf "%s-lease" $name) .Release.Namespace "streamherd.leaseRules") }}
{{- /* Named for the release's namespace too, as releases in two namespaces may have one name. */}}
{{- range .Values.watch.namespaces | default (list "") }}
{{- include "streamherd.grant" (list $ (printf "%s:%s" $.Release.Namespace $name) . "streamherd.groupRules") }}
{{- end }}
{{- end }}
