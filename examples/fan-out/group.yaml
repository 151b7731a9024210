# Three groups on one stream: each sees every entry once, and scales and recovers by itself.
# Their workers claim, so a recovered entry is never added again for the other two to see.
apiVersion: streamherd.dev/v1alpha1
kind: StreamConsumerGroup
metadata:
  name: billing
spec:
  redis:
    url: redis://redis:6379/0
  streams:
    - name: stream:purchases
  group: billing
  startFrom: Beginning
  autoscaling: {minReplicas: 0, maxReplicas: 4}
  template:
    spec:
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: streamherd-examples:dev
          command: [streamherd, worker, "library_worker:app"]
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
---
apiVersion: streamherd.dev/v1alpha1
kind: StreamConsumerGroup
metadata:
  name: shipping
spec:
  redis:
    url: redis://redis:6379/0
  streams:
    - name: stream:purchases
  group: shipping
  startFrom: Beginning
  autoscaling: {minReplicas: 0, maxReplicas: 4}
  template:
    spec:
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: streamherd-examples:dev
          command: [streamherd, worker, "library_worker:app"]
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
---
apiVersion: streamherd.dev/v1alpha1
kind: StreamConsumerGroup
metadata:
  name: analytics
spec:
  redis:
    url: redis://redis:6379/0
  streams:
    - name: stream:purchases
  group: analytics
  startFrom: Beginning
  autoscaling: {minReplicas: 0, maxReplicas: 4}
  template:
    spec:
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: streamherd-examples:dev
          command: [streamherd, worker, "library_worker:app"]
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
