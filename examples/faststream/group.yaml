apiVersion: streamherd.dev/v1alpha1
kind: StreamConsumerGroup
metadata:
  name: signups
spec:
  redis:
    url: redis://redis:6379/0
  streams:
    - name: stream:signups
  group: welcomers
  replicas: 1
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
          command: [faststream, run, "faststream_worker:app"]
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
