# A Dask cluster, and a sweep as a Job that writes to your object store.
# Push the image of deploy/Dockerfile, then set its name here and the cube's URL in sweep.yaml:
#
#   kubectl create namespace demsweep
#   kubectl -n demsweep create secret generic store --from-env-file=store.env   # AWS_ACCESS_KEY_ID=... and so on
#   kubectl apply -k deploy/kubernetes
#   kubectl -n demsweep logs -f job/sweep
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
  - name: spec
    files: [spec.toml]
