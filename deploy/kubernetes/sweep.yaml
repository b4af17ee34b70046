# Each new attempt goes on from the finished blocks.
apiVersion: batch/v1
kind: Job
metadata:
  name: sweep
spec:
  backoffLimit: 6
  podFailurePolicy:
    rules:
      - { action: Ignore, onPodConditions: [{ type: DisruptionTarget, status: "True" }] }
      # Bad input does not get better by trying again.
      - { action: FailJob, onExitCodes: { operator: In, values: [2] } }
  template:
    metadata:
      labels: { app: demsweep, role: driver }
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: driver
          image: demsweep
          # To watch it in Prefect, drop --no-prefect and set PREFECT_API_URL.
          command: [demsweep, run, /sweeps/spec.toml, --scheduler, "tcp://scheduler:8786", --no-prefect]
          args: [-o, $(CUBE)]
          env: [{ name: CUBE, valueFrom: { configMapKeyRef: { name: sweep, key: CUBE } } }]
          envFrom: [{ secretRef: { name: store } }]
          volumeMounts: [{ name: spec, mountPath: /sweeps, readOnly: true }]
          resources:
            requests: { cpu: "1", memory: 2Gi }
            limits: { memory: 4Gi }
          securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
      volumes: [{ name: spec, configMap: { name: sweep } }]
