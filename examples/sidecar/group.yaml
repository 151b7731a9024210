# A native sidecar starts before the worker and stops after it. Only the worker's own death releases entries.
apiVersion: streamherd.dev/v1alpha1
kind: StreamConsumerGroup
metadata:
  name: invoices
spec:
  redis:
    url: redis://redis:6379/0
  streams:
    - name: stream:invoices
  group: invoicers
  workerContainer: worker
  recovery:
    # These workers never claim, so add a dead one's entries to the stream again at once.
    redelivery: Requeue
  template:
    spec:
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: proxy
          image: streamherd-examples:dev
          # It stands in for a proxy or a log shipper.
          command: [sh, -c, "trap exit TERM; sleep infinity & wait"]
          restartPolicy: Always
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
      containers:
        - name: worker
          image: streamherd-examples:dev
          command: [python, plain_worker.py]
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
