apiVersion: streamherd.dev/v1alpha1
kind: StreamConsumerGroup
metadata:
  name: tasks
spec:
  redis:
    url: redis://redis:6379/0
  streams:
    - name: stream:tasks
  group: taskiq
  replicas: 1
  recovery:
    # taskiq claims only after it has read something new, which on a quiet stream may be never.
    redelivery: Requeue
  template:
    spec:
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: streamherd-examples:dev
          command: [taskiq, worker, "taskiq_worker:broker", --workers=1, --max-async-tasks=10, --max-fails=1]
          # One process for each consumer name, and the container ends with it, where Streamherd can see it.
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
