apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: settle
spec:
  maxUnavailable: 1
  # While Redis is away no pod is ready, which must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: settle}
