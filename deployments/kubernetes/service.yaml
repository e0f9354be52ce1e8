apiVersion: v1
kind: Service
metadata:
  name: settle
spec:
  ports:
    - {name: http, port: 8470, targetPort: http}
