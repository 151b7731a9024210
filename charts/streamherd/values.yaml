# docs/install.md explains each value. Unknown keys are refused.

image:
  repository: streamherd
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One replica acts, by holding a Lease. The others stand by.
replicas: 2

crds:
  # Turn this off in all installations but one. Uninstalling never removes the CRD.
  enabled: true

watch:
  # With a list, the operator gets a Role in each of these namespaces and no cluster role.
  namespaces: []
  # A label selector on StreamConsumerGroups, to split them between installations.
  selector: ""

# The Redis hosts that resources may name. Empty allows all but loopback and link-local addresses.
allowedHosts: []

logLevel: info

rbac:
  create: true
serviceAccount:
  create: true
  # The default is the release's name.
  name: ""
  annotations: {}

plugin:
  # Who may reach the operator with kubectl scg, as a RoleBinding's subjects. See docs/cli.md.
  subjects: []

# See docs/monitoring.md. The first two need the Prometheus Operator's CRDs.
monitoring:
  serviceMonitor:
    enabled: false
    interval: 15s
  alerts:
    enabled: false
    # Where your on-call people can read docs/runbook.md.
    runbookUrl: docs/runbook.md
    disabled: []
  # For those two, such as the `release` label by which kube-prometheus-stack selects them.
  labels: {}
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}

podDisruptionBudget:
  enabled: false
  maxUnavailable: 1

resources:
  requests: {cpu: 50m, memory: 128Mi}
  limits: {memory: 1Gi}

podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}

podAnnotations: {}
podLabels: {}
extraEnv: []
priorityClassName: ""
nodeSelector: {}
tolerations: []
# The default prefers to keep the replicas on different nodes.
affinity: {}
