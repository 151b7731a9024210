apiVersion: streamherd.dev/v1alpha1
kind: StreamConsumerGroup
metadata:
  name: notifications
spec:
  redis:
    url: redis://redis:6379/0
  streams:
    - name: stream:notifications
  group: notif-workers
  autoscaling:
    minReplicas: 0
    maxReplicas: 8
    scaleDownDelay: 15s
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
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
