# Whoever reaches a Dask scheduler or worker can run code on it. This holds only if the network plugin enforces policies.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: demsweep-only
spec:
  podSelector:
    matchLabels: { app: demsweep }
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: { app: demsweep }
