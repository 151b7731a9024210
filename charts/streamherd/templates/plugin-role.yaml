{{- /* Reaching the operator gives nothing by itself: it answers only about groups that the caller may see. */}}
{{- with .Values.plugin.subjects }}
{{- $name := include "streamherd.fullname" $ }}
{{- $metadata := include "streamherd.metadata" $ | fromYaml | merge (dict "name" (printf "%s-plugin" $name)) }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [services/proxy]
    resourceNames: ["{{ $name }}:http"]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $metadata.name }}}
subjects:
  {{- toYaml . | nindent 2 }}
{{- end }}
