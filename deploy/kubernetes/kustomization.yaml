# A Dask cluster, and a sweep as a Job that writes to your object store.
# Push the image of deploy/Dockerfile, then set its name and the cube's URL here:
#
#   kubectl create namespace demsweep
#   kubectl -n demsweep create secret generic store --from-env-file=store.env   # AWS_ACCESS_KEY_ID=... and so on
#   kubectl apply -k deploy/kubernetes
#   kubectl -n demsweep logs -f -l role=driver
#
# Apply it again after an edit of the spec, its files, the cube's URL or the image: that starts a new Job. A cube has one
# writer, so first delete a Job that is still running. After an edit of sweep.yaml itself, apply with --force.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: demsweep

resources: [dask.yaml, network.yaml, sweep.yaml]

images:
  - name: demsweep
    newName: registry.example.com/demsweep
    newTag: 0.1.0

# List your deciders' files beside the spec. Only the Job needs them.
configMapGenerator:
  - name: sweep
    files: [spec.toml]
    literals: ["CUBE=s3://BUCKET/sweep.zarr"]

# A Job cannot be changed, so it takes this ConfigMap's name, which ends in a digest of the above and of the image.
configurations: [job-name.yaml]
replacements:
  - source: { kind: Job, fieldPath: spec.template.spec.containers.0.image }
    targets: [{ select: { kind: ConfigMap }, fieldPaths: [data.IMAGE], options: { create: true } }]
