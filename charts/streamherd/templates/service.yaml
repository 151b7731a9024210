apiVersion: v1
kind: Service
metadata:
  {{- include "streamherd.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "streamherd.selectorLabels" . | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http}
