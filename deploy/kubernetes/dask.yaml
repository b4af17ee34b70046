apiVersion: v1
kind: Service
metadata:
  name: scheduler
spec:
  selector: { app: demsweep, role: scheduler }
  ports: [{ name: dask, port: 8786 }]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: scheduler
spec:
  replicas: 1
  strategy: { type: Recreate }
  selector:
    matchLabels: { app: demsweep, role: scheduler }
  template:
    metadata:
      labels: { app: demsweep, role: scheduler }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: scheduler
          image: demsweep
          command: [dask, scheduler, --host, $(POD_IP), --no-dashboard, --dashboard-address, "127.0.0.1:8787"]
          env:
            - { name: POD_IP, valueFrom: { fieldRef: { fieldPath: status.podIP } } }
          ports: [{ containerPort: 8786 }]
          resources:
            requests: { cpu: "1", memory: 1Gi }
            limits: { memory: 2Gi }
          securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
---
# Workers may be scaled, evicted or pre-empted while a sweep runs.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  replicas: 4
  selector:
    matchLabels: { app: demsweep, role: worker }
  template:
    metadata:
      labels: { app: demsweep, role: worker }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: worker
          image: demsweep
          command: [dask, worker, "tcp://scheduler:8786", --nthreads, "1", --dashboard-address, "127.0.0.1:0"]
          envFrom: [{ secretRef: { name: store } }]
          resources:
            requests: { cpu: "1", memory: 2Gi }
            limits: { memory: 2Gi }
          securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
