apiVersion: apps/v1
kind: Deployment
metadata:
  name: mailer
  namespace: shop
  labels:
    team: growth
    app.kubernetes.io/managed-by: Helm
spec:
  replicas: 3
  selector:
    matchLabels:
      app: mailer
  template:
    metadata:
      labels:
        app: mailer
      annotations:
        kubectl.kubernetes.io/restartedAt: "2026-01-31T09:00:00Z"
    spec:
      terminationGracePeriodSeconds: 90
      containers:
        - name: proxy
          image: example/proxy:2
        - name: worker
          image: example/mailer:1
          envFrom:
            - configMapRef:
                name: mailer
          env:
            - name: REDIS_PORT
              value: "6380"
            - name: CONSUMER_GROUP
              value: mailers
            - name: CONSUMER_ID
              value: mailer-1
            - name: GREETING
              value: Grüße
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: mailer
  namespace: shop
data:
  REDIS_HOST: redis.data
  STREAM_KEY: stream:mail
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: mailer-scaler
  namespace: shop
spec:
  scaleTargetRef:
    name: mailer
  maxReplicaCount: 30
  cooldownPeriod: 120
  triggers:
    - type: redis-streams
      metadata:
        hostFromEnv: REDIS_HOST
        portFromEnv: REDIS_PORT
        databaseIndex: "2"
        enableTLS: "true"
        stream: stream:mail
        consumerGroup: mailers
        lagCount: "50"
      authenticationRef:
        name: redis
    - type: cpu
      metricType: Utilization
      metadata:
        value: "60"
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: redis
  namespace: shop
spec:
  secretTargetRef:
    - parameter: password
      name: redis-auth
      key: password
