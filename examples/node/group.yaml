apiVersion: streamherd.dev/v1alpha1
kind: StreamConsumerGroup
metadata:
  name: thumbnails
spec:
  redis:
    url: redis://redis:6379/0
  streams:
    - name: stream:thumbnails
  group: thumbnailers
  replicas: 2
  recovery:
    redelivery: Claim
  template:
    spec:
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: streamherd-example-node:dev
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
