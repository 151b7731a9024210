# An outside autoscaler sets spec.replicas through the scale subresource, so the group has no autoscaling
# of its own. Recovery works as ever. A CPU target needs metrics-server.
apiVersion: streamherd.dev/v1alpha1
kind: StreamConsumerGroup
metadata:
  name: reports
spec:
  redis:
    url: redis://redis:6379/0
  streams:
    - name: stream:reports
  group: reporters
  recovery:
    # These workers never claim, so add a dead one's entries to the stream again at once.
    redelivery: Requeue
  template:
    spec:
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: streamherd-examples:dev
          command: [python, plain_worker.py]
          resources:
            requests: {cpu: 50m}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: reports
spec:
  scaleTargetRef: {apiVersion: streamherd.dev/v1alpha1, kind: StreamConsumerGroup, name: reports}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
