apiVersion: streamherd.dev/v1alpha1
kind: StreamConsumerGroup
metadata:
  name: orders
spec:
  redis:
    url: redis://redis:6379/0
  streams:
    - name: stream:orders
  group: fulfilment
  replicas: 2
  template:
    spec:
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: streamherd-examples:dev
          command: [streamherd, worker, "library_worker:app", --port=8080]
          livenessProbe:
            httpGet: {path: /healthz, port: 8080}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: 8080}
            periodSeconds: 2
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
